// Gathering chains of nodes, for a provider that runs each chain as one kernel.
#pragma once

#include "graph/builder.h"

namespace onward {

/// A Chain is a node, and some nodes before it that nothing else needs.
struct Chain {
  /// In the graph's order, so the last makes the result.
  std::vector<const Node*> nodes;
  /// Lists what the nodes read from outside the chain, each once.
  Values inputs;
};

struct ChainRules {
  /// Returns what a node would read as part of a chain; none if it cannot be one.
  std::function<std::optional<Values>(const Node&)> operands;
  /// Says whether a value is worth computing along with the chain's result.
  std::function<bool(const Value& part, const Value& result)> fits;
  size_t max_nodes;
  size_t max_inputs;
  /// Builds what takes the place of the result, or null to leave the nodes as they are.
  std::function<Value*(Builder&, const Chain&)> build;
};

/// Gathers chains among the nodes of one provider, from the end of the graph backwards. Subgraphs
/// are left alone.
void gather_chains(Graph& graph, int provider, const ChainRules& rules);

}  // namespace onward
