#include "runtime/partition.h"

#include "passes/passes.h"

namespace onward {

std::vector<Placement> partition(Graph& graph, const Environment& environment,
                                 OptimizationLevel level, const RewriteOptions& options,
                                 Precision precision) {
  const Providers& providers = environment.providers();
  graph.for_each_graph([](Graph& each) { prune_captures(each); });
  const auto is_unclaimed = [&](const Node& node) { return !can_be_placed(node, providers); };
  const auto prefers_parts = [&](const Node& node) {
    return is_better_in_parts(node, graph, providers);
  };
  // A composite's parts may need widening in turn.
  for (bool changed = true; changed;) {
    changed = providers.size() > 1 && expand_composites(graph, prefers_parts);
    graph.for_each_graph([&](Graph& each) { changed |= widen_floats(each, is_unclaimed); });
    if (!changed) changed = expand_composites(graph, is_unclaimed);
    if (changed && level >= OptimizationLevel::kBasic) {
      graph.for_each_graph([&](Graph& each) {
        prune_captures(each);
        reroute_shape_queries(each);
        simplify(each, options);
      });
    }
  }

  std::vector<Placement> placements = place_nodes(graph, providers);
  graph.for_each_graph([&](Graph& each) {
    for (int i = 0; i < std::ssize(providers); ++i) {
      providers[i]->lower(each, {i, level, options, environment.threads(), precision});
      if (providers[i]->device() != host_device()) return_shape_arithmetic(each, providers);
    }
  });
  return placements;
}

std::shared_ptr<const OpRegistry> with_private_ops(std::shared_ptr<const OpRegistry> ops,
                                                   const Providers& providers) {
  auto extended = std::make_shared<OpRegistry>(std::move(ops));
  for (const auto& provider : providers) provider->define_ops(*extended);
  return extended;
}

void add_private_ops(Graph& graph, const Providers& providers) {
  const auto ops = with_private_ops(graph.ops(), providers);
  graph.for_each_graph([&](Graph& each) { each.extend_ops(ops); });
}

}  // namespace onward
