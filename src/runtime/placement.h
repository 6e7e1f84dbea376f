// Deciding which provider runs each node.
#pragma once

#include "runtime/provider.h"

namespace onward {

/// A Placement says where a node runs, and why. It describes the graph before each provider fuses
/// its own nodes.
struct Placement {
  enum class Cause : uint8_t {
    kPreferred,        ///< The first provider claims it.
    kShapeArithmetic,  ///< The host needs its result to plan.
    kControlFlow,      ///< The host decides which nodes run.
    kFallback,         ///< The providers before this one do not claim it.
  };

  std::string node;
  std::string op;
  std::string provider;
  Cause cause;
  std::string reason;
};

/// Returns whether the runtime runs the node, or a provider claims it.
bool can_be_placed(const Node& node, const Providers& providers);

/// Returns whether the node is a composite all of whose parts would go to earlier providers than
/// itself.
bool is_better_in_parts(const Node& node, const Graph& graph, const Providers& providers);

/// Sets `Node::provider`, here and in subgraphs, and reports all nodes but views and shape queries,
/// which do nothing in a run. Throws, listing all of them, if no provider claims some.
std::vector<Placement> place_nodes(Graph& graph, const Providers& providers);

/// Gives the host whatever shape arithmetic another provider has added while lowering its nodes.
void return_shape_arithmetic(Graph& graph, const Providers& providers);

}  // namespace onward
