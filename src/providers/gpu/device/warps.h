// What the kernels of CUDA's tier have beyond dialect.h. They are written in C++, and are used only
// on a device that `has_warps`.
//
// | | |
// |---|---|
// | `WARP`, `WARP_LANE` | The 32 threads that run in step, and a thread's place among them |
// | `SHUFFLE(x, lane)`, `SHUFFLE_XOR(x, bits)` | Another lane's x. All of a warp must call it |
// | `ACROSS_WARP(x, COMBINE)` | Combines a variable across the warp, for all to see |
// | `UNROLL` | Goes before a loop of a fixed length, which keeps its arrays in registers |
// | `Pack<T, N>`, `load_pack<N>(pointer)` | N neighbours, which move 16 bytes at a time |
// | `LOAD_WIDE(x, i, values)` | The same for a task's array. The length of `values` divides `i` |
// | `STORE_WIDE(y, i, values)` | Its opposite. In both, `values` has the array's compute type |
// | `and_or(x, mask, bits)` | `x & mask \| bits`, in one instruction |
#pragma once

#include <string_view>

#include "base/numbers/dtype.h"

namespace onward::gpu {

constexpr int64_t kWarp = 32;
/// One instruction loads or stores this many bytes.
constexpr int64_t kWideBytes = 16;

/// Returns how many elements one wide load takes.
inline int64_t wide_count(DType dtype) { return kWideBytes / static_cast<int64_t>(size_of(dtype)); }

/// Returns what a task includes to get these.
std::string_view warp_helpers();

}  // namespace onward::gpu
