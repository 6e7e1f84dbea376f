// The blocks of memory that tensors on the host lie in.
#pragma once

#include <cstddef>

namespace onward {

/// Throws kFail if the system has no room for the block. Linux grants memory that it does not have,
/// and kills the process that then writes to it, so this asks first how much is left.
void* allocate_on_host(size_t bytes);
void free_on_host(void* block, size_t bytes) noexcept;

}  // namespace onward
