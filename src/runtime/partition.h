// Deciding which provider runs each node.
#pragma once

#include "runtime/run.h"

namespace onward {

/// Gives each node, here and in subgraphs, to the first provider that claims it, decomposing the
/// composites that none does. Then lets each provider lower its own. Throws, listing all of them,
/// if any nodes are left over. The graph's registry must hold the providers' private operators.
void partition(Graph& graph, const Environment& environment, OptimizationLevel level,
               const RewriteOptions& options, Precision precision = Precision::kFloat32);

/// Computes constant nodes on the environment's last provider.
Evaluator make_evaluator(const Environment& environment, std::shared_ptr<const OpRegistry> ops);

/// `ops`, and the providers' private operators.
std::shared_ptr<const OpRegistry> with_private_ops(std::shared_ptr<const OpRegistry> ops,
                                                   const Providers& providers);

}  // namespace onward
