// Rewrites of a training step's graph.
#pragma once

#include "passes/rewrite.h"
#include "training/gradients/backward.h"

namespace onward::training {

/// Switches on each Dropout, and each BatchNormalization whose statistics are inputs with these
/// names, in subgraphs too. Returns the names of the statistics that the batch changes. Their new
/// values become the graph's next outputs.
Strings switch_to_training(Graph& graph, const std::set<std::string>& statistics, bool unbiased,
                           const Evaluator& evaluate);

/// Rounds the float32 operands of products to a type of 16 bits.
void round_operands(Graph& graph, DType dtype);
/// Has products work in a type of 16 bits, and stores activations and their gradients in it.
void store_narrow(Graph& graph, DType dtype);

/// Has the nodes after `last_forward` compute most activations again, a section at a time, so that
/// only those between sections stay alive. `weights` are some of the graph's inputs.
void recompute_activations(Graph& graph, const Node& last_forward, const Values& weights);
/// Has them compute again only what takes one pass over activations that they keep anyway.
void recompute_cheap_activations(Graph& graph, const Node& last_forward, const Values& weights);

/// Where a sum of cross-entropies reads a product's scores for many classes, has a Loop compute it
/// for a chunk of rows at a time, and for none whose label is ignored. The Loop also finds the
/// gradients of those of its inputs that depend on `weights`, so no scores are kept for later.
void chunk_cross_entropy(Graph& graph, const Values& weights, const Gradients& rules);

}  // namespace onward::training
