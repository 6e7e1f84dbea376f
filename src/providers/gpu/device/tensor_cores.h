// What kernels have beyond warps.h on a device that `has_tensor_cores`. They multiply floats of 16
// bits, two of which make a *pair* in a u32, and sum in float32.
//
// A warp holds a matrix as *fragments*. Lane 4g + t has:
//
// | | |
// |---|---|
// | Of a left operand, 16 by 16 | Pairs at row g or g + 8, and then at column 2t or 2t + 8 |
// | Of a right operand, 16 by 8 | Pairs at row 2t or 2t + 8 of column g |
// | Of sums, 16 by 8 | Floats at column 2t or 2t + 1, and then at row g or g + 8 |
//
// | | |
// |---|---|
// | `QUAD`, `QUAD_LANE` | That g and t |
// | `multiply_add(sums, left, right0, right1)` | Adds a product. All of a warp must call it |
// | `pair_of(low, high)`, `fma_pairs(a, b, c)` | Round two floats; compute two numbers at once |
// | `to_narrow(x)`, `from_narrow(bits)` | Convert one number |
#pragma once

#include "providers/gpu/device/task.h"
#include "providers/gpu/device/warps.h"

namespace onward::gpu {

/// A left operand's fragment has this many rows and columns.
constexpr int64_t kFragment = 16;

/// Gives the task these and those of warps.h, for float16 or bfloat16.
Task with_tensor_cores(Task task, DType dtype);

}  // namespace onward::gpu
