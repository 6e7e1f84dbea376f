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
// | `load_once(words, pointer)` | Loads 16 bytes that the caches need not keep |
// | `KEEP_LOADS_ABOVE` | Has the loads before it start together. All of a warp must meet it |
// | `and_or(x, mask, bits)` | `x & mask \| bits`, in one instruction |
// | `fast_exp2(x)` | 2 to the x, to 22 bits, in one instruction |
// | `prefetch(pointer, count)` | Starts to bring elements into the L2 cache, on Hopper and later |
// | `shared_memory()` | The group's, of the size that the task `occupies` |
#pragma once

#include "providers/gpu/device/task.h"

namespace onward::gpu {

constexpr int64_t kWarp = 32;
/// One instruction loads or stores this many bytes.
constexpr int64_t kWideBytes = 16;

/// Returns how many elements one wide load takes.
inline int64_t wide_count(DType dtype) { return kWideBytes / static_cast<int64_t>(size_of(dtype)); }

/// Returns what a task includes to get these.
std::string_view warp_helpers();

/// Lets one source serve both tiers, with a thread for each WIDTH neighbours. That is as many as
/// one wide load takes, if the device has warps and they divide `length`, and otherwise 1. It
/// defines LOAD_WIDE, STORE_WIDE and EACH_NUMBER, which counts `p` up to WIDTH. Returns WIDTH.
int64_t with_packs(Task& task, DType dtype, int64_t length);

}  // namespace onward::gpu
