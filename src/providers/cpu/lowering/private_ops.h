// The operators that the CPU provider lowers to. All but the pools are for float32 alone.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/convolution/channels_last.h"
#include "ops/geometry.h"
#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

// These three take (x, weights, bias?, residual?) and give activation(product + bias + residual).
// The bias is a vector over the last axis, and the residual broadcasts.

/// Computes x @ W. W is packed, in its `weight_type`, if `weight_shape` is given. Otherwise it is a
/// matrix that may be `transposed`.
constexpr const char* kLinear = "onward.cpu.Linear";
/// Computes x @ W, where W is a packed `BlockLayout`. Given a second such matrix G at `kGateInput`,
/// and no residual, it gives activation(x @ G) * (x @ W + bias).
constexpr const char* kBlockLinear = "onward.cpu.BlockLinear";
/// Computes Conv with channels last. The weights are packed if `weight_shape` is given, and are
/// transformed too if `winograd_tile` is; with `allows_winograd` each plan chooses that. If they
/// are `transposed` they are a ConvTranspose's, and the other attributes those of the Conv that
/// does the same.
constexpr const char* kConv = "onward.cpu.Conv";
constexpr size_t kBiasInput = 2;
constexpr size_t kResidualInput = 3;
constexpr size_t kGateInput = 4;

/// Returns enough of a convolution's window to choose its method by. An unknown output is -1.
ops::Window likely_window(const Node& conv, const Shape& weights);

/// Computes a kConv with one filter in each group, but with its channels first.
constexpr const char* kPlanarConv = "onward.cpu.PlanarConv";
/// Computes a depthwise ConvTranspose with channels last, from weights that are [taps, channels].
constexpr const char* kDepthwiseTranspose = "onward.cpu.DepthwiseTranspose";
/// Computes GroupNormalization and then its activation. Its channels may be last, and with no
/// 'num_groups' each is a group.
constexpr const char* kGroupNorm = "onward.cpu.GroupNorm";

/// The pools have their channels last.
constexpr const char* kMaxPool = "onward.cpu.MaxPool";
constexpr const char* kAveragePool = "onward.cpu.AveragePool";

/// Computes ScaledAttention, and may have absorbed Transposes of Q, K, V and its result, as
/// common/folded_transposes.h describes. Each head of K and V is repeated 'group' times, and two
/// more inputs say how many of the keys and of the values, from the first, are meant.
constexpr const char* kAttention = "onward.cpu.Attention";
constexpr size_t kKeyCountInput = 6;
/// Computes AttentionGradient, whose inputs lie as kAttention's inputs and result do, and whose
/// results lie as its first three inputs do. The last axis of each stays last.
constexpr const char* kAttentionGradient = "onward.cpu.AttentionGradient";

void define_private_ops(OpRegistry& ops);

using ops::to_channels_first;
using ops::to_channels_last;

/// Returns the vector function that computes this float32 node from its first input, if there is
/// one.
std::optional<simd::Activation> as_activation(const Node& node);

/// Reads an activation from a node's attribute. If that is absent, it is the identity.
simd::Activation activation_of(const Node& node, std::string_view attribute = "activation");
Attribute activation_attribute(const char* name, simd::Activation activation);

/// Returns what a Linear or Conv node's packed weights hold, and so what it must make of its input.
inline Words words_of(const Node& node) {
  return node.flag("bf16") ? Words::kBf16Pairs : Words::kFloat32;
}

inline simd::FloatType weight_type_of(const Node& node) {
  return static_cast<simd::FloatType>(node.integer("weight_type"));
}

}  // namespace onward::cpu
