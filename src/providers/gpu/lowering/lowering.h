// From standard operators to the GPU's own.
#pragma once

#include "providers/gpu/device/driver.h"
#include "providers/gpu/lowering/private_ops.h"
#include "runtime/provider.h"

namespace onward::gpu {

void lower_graph(Graph& graph, const Lowering& lowering, const Abilities& abilities,
                 Rounding rounding);

// These are the parts of `lower_graph`.

/// Replaces MatMul, and products with experts.
Rules product_rules(bool rounds_to_bf16);
/// Gives a library the products of 8-bit codes with constant weights.
Rules byte_product_rules();
/// Lets products take in a bias and an activation.
Rules product_epilogue_rules();
/// Joins two products with quantized weights, and the fused chain that combines them.
Rules gated_product_rules();

/// Replaces convolutions and their gradients, for a library. Those that tensor cores compute get
/// their channels last, if `changes_layout`.
Rules convolution_rules(bool changes_layout, Rounding rounding);
/// Takes a convolution's bias out, so that it joins the fused chain that follows.
Rules bias_rules();
/// Keeps the channels last through pools, and through the sums of BatchNormalization.
Rules image_layout_rules();
/// Lets convolutions take in a residual and a Relu.
Rules convolution_epilogue_rules();

void fuse_rotations(Graph& graph, int provider);
void fuse_residual_norms(Graph& graph, int provider);

/// Joins the sums of squares that make up a gradients' norm.
Rules gradient_norm_rules();
/// Joins the nodes that update a training step's variables, wherever they do the same.
void group_updates(Graph& graph, int provider);

}  // namespace onward::gpu
