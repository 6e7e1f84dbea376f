// Rewrites of a training step's graph.
#pragma once

#include "passes/rewrite.h"

namespace onward::training {

/// A BatchNormalization node's say in its statistics.
struct Observation {
  std::string mean;
  std::string variance;
  double momentum;
};

/// Switches on each Dropout, and each BatchNormalization whose statistics are inputs with these
/// names. For each of those, the batch's mean and variance become the graph's next two outputs.
std::vector<Observation> switch_to_training(Graph& graph, const std::set<std::string>& statistics,
                                            bool unbiased, const Evaluator& evaluate);

/// Rounds the float32 operands of products to a type of 16 bits.
void round_operands(Graph& graph, DType dtype);

/// Has the nodes after `last_forward` compute most activations again, a segment at a time, so that
/// only those between segments stay alive. `weights` are some of the graph's inputs.
void recompute_activations(Graph& graph, const Node& last_forward, const Values& weights);

}  // namespace onward::training
