// The operators that the CPU provider lowers to. All but the pools are for float32 alone.
#pragma once

#include <array>
#include <optional>

#include "graph/graph.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

// These two take (x, weights, bias?, residual?) and give activation(product + bias + residual). The
// bias is a vector over the last axis, and the residual broadcasts.

/// x @ W, where W is packed and has the shape `weight_shape`.
constexpr const char* kLinear = "onward.cpu.Linear";
/// Conv with channels last. The weights are packed if `weight_shape` is given.
constexpr const char* kConv = "onward.cpu.Conv";
constexpr size_t kBiasInput = 2;
constexpr size_t kResidualInput = 3;

/// With channels last.
constexpr const char* kMaxPool = "onward.cpu.MaxPool";
constexpr const char* kAveragePool = "onward.cpu.AveragePool";

/// ScaledAttention, with the Transposes of Q, K, V and the result that `kAttentionPermutations`
/// name.
constexpr const char* kAttention = "onward.cpu.Attention";
constexpr std::array<const char*, 4> kAttentionPermutations = {"q_perm", "k_perm", "v_perm",
                                                               "y_perm"};

void define_private_ops(OpRegistry& ops);

/// The permutations between [N, C, spatial...] and [N, spatial..., C].
Ints to_channels_last(int64_t rank);
Ints to_channels_first(int64_t rank);

/// The vector function that computes this float32 node from its first input, if there is one.
std::optional<simd::Activation> as_activation(const Node& node);

/// The activation that a Linear or Conv node applies.
simd::Activation fused_activation(const Node& node);
void set_fused_activation(Attributes& attributes, simd::Activation activation);

}  // namespace onward::cpu
