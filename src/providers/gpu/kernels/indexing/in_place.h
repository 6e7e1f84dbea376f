#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// Makes output `i` a copy of input `i`, unless it is that already. A kernel that changes only some
/// elements starts with this.
Launch start_from_data(Setup& s, const Gpu& gpu, size_t i = 0);

}  // namespace onward::gpu
