// Attention on tensor cores, for floats of 16 bits. The tasks have the macros that `attend` lists,
// and those of `with_softmax`.
#pragma once

#include "providers/gpu/kernels/attention/attention_passes.h"

namespace onward::gpu {

/// A thread holds its share of a head in registers, which limits how many numbers that may have.
constexpr int64_t kMostFlashDepth = 256;
constexpr int64_t kMostFlashGradientDepth = 128;

Command flash_attention(Task task, DType dtype, const AttentionSizes& sizes);

/// The array `y` holds the result's gradient. The task also writes `dq`, `dk` and `dv`, for which
/// it defines DQ_AT, DQ_IS_WIDE and so on. Each query sees all keys, and SCORE only scales.
Launch flash_attention_gradient(Setup& s, Task task, const AttentionSizes& sizes);

}  // namespace onward::gpu
