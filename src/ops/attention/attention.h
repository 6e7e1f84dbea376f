#pragma once

#include "graph/inference.h"

namespace onward::ops {

/// Computes `softmax(scale * Q @ transpose(K) + bias) @ V`, the core that every form of attention
/// shares.
///
/// Q is [batch, heads, queries, depth], K is [batch, heads, keys, depth] and V is
/// [batch, heads, keys, value depth]. Batch and heads broadcast, as does the optional bias, to
/// [batch, heads, queries, keys]. With `zero_nan_rows`, a query whose softmax is NaN, as when every
/// key is masked, gets weights of zero.
///
/// A fifth input, which broadcasts to the bias, says which scores to keep. The others are 0 before
/// the bias is added, even if they were NaN. A sixth is the key for a kKeyedDropout of the weights,
/// whose ratio is 'dropout'.
constexpr const char* kScaledAttention = "onward.ScaledAttention";
constexpr size_t kAttentionKeyInput = 5;

/// Takes ScaledAttention's inputs and attributes, and then dy. Gives the gradients of Q, K, V and,
/// if there is a fourth output, the bias. Each has the result's batch and heads: no broadcast is
/// undone.
constexpr const char* kAttentionGradient = "onward.AttentionGradient";
constexpr size_t kAttentionDyInput = 6;

/// Returns the shape of ScaledAttention's result, from those of Q, K, V and the bias (empty if
/// there is none).
Dims attention_shape(const Dims& q, const Dims& k, const Dims& v, const Dims& bias);

}  // namespace onward::ops
