// Rewrites that hold on any device.
#pragma once

#include "passes/rewrite.h"

namespace onward {

/// Folds constants, and removes what is needless, repeated or dead. Subgraphs are left alone.
void simplify(Graph& graph, const RewriteOptions& options);

/// Replaces each If whose condition is a constant by that branch, and folds nothing else.
void inline_known_branches(Graph& graph);

/// Finds LayerNormalization, GELU, attention and their like where they are spelled out.
void recognise_composites(Graph& graph, const RewriteOptions& options);

/// Simplifies the graph and all nested in it, and with `composites` recognises those too.
void optimize(Graph& graph, const RewriteOptions& options, bool composites);

/// Decomposes the composites that `select` picks, here and in subgraphs. Returns whether it found
/// any.
bool expand_composites(Graph& graph, FunctionRef<bool(const Node&)> select);

/// Has the nodes that `lacks_kernel` picks compute in float32, if they have narrower floats, along
/// with the nodes between them. Values are rounded to the narrow type only where something needs
/// that type. Subgraphs are left alone. Returns whether any node changed.
bool widen_floats(Graph& graph, FunctionRef<bool(const Node&)> lacks_kernel);

/// Has each exact Gelu, here and in subgraphs, use the approximation with tanh instead.
void approximate_gelus(Graph& graph);

/// Has float products and lookups, here and in subgraphs, take their large quantized weights as
/// those are stored, or else dequantizes them once. Products become MatMulNBits of that
/// `accuracy_level`.
/// Returns whether there were any.
bool lower_quantized_weights(Graph& graph, const RewriteOptions& options, int64_t accuracy_level);

/// Returns whether a DequantizeLinear makes a large constant matrix or filter, which folding leaves
/// to that pass.
bool is_stored_weight(const Node& dequantize);
/// Returns whether both operands of a product are dequantized bytes, which a provider may multiply
/// as they are.
bool has_quantized_input(const Node& product);

// These are the parts of the passes above, which providers use in their own pipelines.

/// Replaces a node by constants, if its result is known and not much larger than its inputs.
Rules folding_rules(const Evaluator& evaluate);
/// Removes casts, views and copies that change nothing, and merges those that follow each other.
Rules layout_rules();
Rules algebra_rules();
/// Folds constant scales and shifts, BatchNormalization among them, into weights.
Rules weight_rules();
Rules norm_rules();
Rules activation_rules();
Rules attention_rules();

/// Makes nodes that compute the same thing share one. Returns whether any did.
bool merge_duplicates(Graph& graph);

/// Where a value is computed only for its shape to be read, reads the same dimensions elsewhere.
bool reroute_shape_queries(Graph& graph);

/// Stops passing into subgraphs what they do not read, or can hold as constants of their own.
void prune_captures(Graph& graph);

}  // namespace onward
