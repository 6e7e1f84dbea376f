// Computing single nodes on the CPU, outside any program.
#pragma once

#include "runtime/session.h"

namespace onward {

/// The node's inputs are all constants. `ops` must hold the CPU's private operators.
std::vector<Tensor> evaluate(const Node& node, const Environment& host,
                             std::shared_ptr<const OpRegistry> ops);

/// Returns an evaluator for folding the constants of this graph. It throws once it has made too
/// much.
Evaluator make_evaluator(Graph& graph, const SessionConfig& config);

}  // namespace onward
