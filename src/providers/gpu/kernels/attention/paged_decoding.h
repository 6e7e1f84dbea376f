// The kernel of CUDA's tier for attention over a paged cache, when each sequence has few new
// tokens.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

bool suits_paged_decoding(const Setup& s, const Gpu& gpu);

/// The task is kPagedAttention's for `attend`, with its softmax.
Launch decode_paged(Setup& s, Task task);

}  // namespace onward::gpu
