#pragma once

#include "graph/dim.h"

namespace onward::ops {

/// Returns the shape of numpy's `a @ b`. Throws if there is none.
Dims matmul_shape(const Dims& a, const Dims& b);

/// Returns the permutation that swaps the last two of `rank` axes.
Ints swap_last_axes(int64_t rank);

}  // namespace onward::ops
