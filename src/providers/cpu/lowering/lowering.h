// From standard operators to the CPU provider's own.
#pragma once

#include "providers/cpu/lowering/private_ops.h"
#include "runtime/provider.h"

namespace onward::cpu {

/// Returns whether the node has no kernel as it is, but will after `lower_graph`.
bool needs_lowering(const Node& node);

/// Returns whether the user has asked for products in bfloat16, and the CPU has them.
bool multiplies_in_bf16(const simd::Kernels& simd, const Lowering& lowering);

void lower_graph(Graph& graph, const Lowering& lowering, const simd::Kernels& simd);

inline bool allows_winograd(const Lowering& lowering) {
  return lowering.level == OptimizationLevel::kAll && lowering.options.allows("winograd");
}

// These are the parts of `lower_graph`, in the order in which it applies them.

/// Replaces convolutions, pools, products with constant weights and attention by private operators.
/// Each gets Transposes on both sides, where its layout differs from ONNX's.
Rules packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team);

// Next come the rules of common/channels_last.h.

/// Lets group norms work with their channels last, along with those rules.
Rules norm_layout_rules();
/// Lets private operators take in the nodes next to them.
Rules fusion_rules();

/// Has a window operator that would stand alone between two Transposes keep its channels first.
Rules planar_rules();
/// Joins depthwise convolutions with their neighbours, once those have taken in theirs.
Rules separable_rules();

/// This comes last, and joins the elementwise nodes that are left.
void fuse_elementwise_chains(Graph& graph, int provider);

// Quantized models have their own forms of the first three parts, and one more before them.

/// Moves work from floats to codes, or back, where the other has the faster kernel.
Rules number_type_rules();
Rules integer_packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team);
Rules quantization_layout_rules();
Rules integer_fusion_rules();
Rules requantization_rules();

}  // namespace onward::cpu
