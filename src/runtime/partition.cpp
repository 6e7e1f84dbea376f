#include "runtime/partition.h"

#include "passes/passes.h"
#include "runtime/program.h"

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
    for (int i = 0; i < std::ssize(providers); ++i)
      providers[i]->lower(each, {i, level, options, environment.threads(), precision});
  });
  return placements;
}

Evaluator make_evaluator(const Environment& environment, std::shared_ptr<const OpRegistry> ops) {
  const Providers cpu = {environment.providers().back()};
  return [host = std::make_shared<Environment>(cpu, environment.threads()),
          ops = with_private_ops(std::move(ops), cpu)](const Node& node) {
    Graph graph(ops);
    Values inputs;
    for (const Value* input : node.inputs()) {
      inputs.push_back(input != nullptr ? graph.add_constant(*input->constant()) : nullptr);
    }
    for (Value* output : Builder(graph).copy(node, inputs).outputs()) graph.add_output(output);
    partition(graph, *host, OptimizationLevel::kNone, {});
    Run run(*host, {});
    std::vector<Tensor> results;
    for (const Datum& result : Program(graph, *host).run({}, run)) {
      results.push_back(result.tensor().clone());  // The arena's blocks are rounded up.
    }
    return results;
  };
}

std::shared_ptr<const OpRegistry> with_private_ops(std::shared_ptr<const OpRegistry> ops,
                                                   const Providers& providers) {
  auto extended = std::make_shared<OpRegistry>(std::move(ops));
  for (const auto& provider : providers) provider->define_ops(*extended);
  return extended;
}

}  // namespace onward
