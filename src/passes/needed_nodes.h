// Which nodes of a graph its values depend on.
#pragma once

#include <unordered_set>

#include "graph/graph.h"

namespace onward {

using NodeSet = std::unordered_set<const Node*>;

/// Returns the nodes that these values and these nodes need, the latter included. The search stops
/// at the values that `is_given` picks.
NodeSet nodes_needed(const Values& values, NodeSet nodes, FunctionRef<bool(const Value&)> is_given);

}  // namespace onward
