// From a portable graph to one that the providers can run.
#pragma once

#include "runtime/placement.h"
#include "runtime/run.h"

namespace onward {

/// Gives each node, here and in subgraphs, to the first provider that claims it or its parts. Then
/// lets each provider lower its own. The graph's registry must hold the providers' private
/// operators.
std::vector<Placement> partition(Graph& graph, const Environment& environment,
                                 OptimizationLevel level, const RewriteOptions& options,
                                 Precision precision = Precision::kFloat32);

/// Returns `ops`, with the providers' private operators added.
std::shared_ptr<const OpRegistry> with_private_ops(std::shared_ptr<const OpRegistry> ops,
                                                   const Providers& providers);
/// Adds them to the registry of the graph, and of those nested in it.
void add_private_ops(Graph& graph, const Providers& providers);

}  // namespace onward
