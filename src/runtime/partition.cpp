#include "runtime/partition.h"

#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"
#include "runtime/program.h"

namespace onward {
namespace {

bool belongs_to_runtime(const Node& node) {
  return node.op().is(kView | kReadsShape) || node.op().subgraph_inputs;
}

int first_claimant(const Node& node, const Providers& providers) {
  for (size_t i = 0; i < providers.size(); ++i) {
    if (providers[i]->claims(node)) return static_cast<int>(i);
  }
  return -1;
}

std::string describe_with_types(const Node& node) {
  Strings types;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) types.push_back(to_string(input->facts.type));
  }
  return text("{} with inputs ({})", node.describe(), join(types));
}

void assign(Graph& graph, const Environment& environment, Strings& unclaimed) {
  const int host = environment.host_provider();
  // Shape arithmetic stays on the host, which needs its results to plan.
  std::unordered_set<const Value*> shape_values;
  const auto is_shape_value = [&](const Value* value) {
    return value == nullptr || value->constant() || shape_values.contains(value);
  };
  for (Node& node : graph.nodes()) {
    const bool computes_shape = node.op().is(kReadsShape) ||
                                (std::ranges::all_of(node.inputs(), is_shape_value) &&
                                 !node.outputs().empty() && node.output()->facts.is_shape_like());
    if (computes_shape) shape_values.insert(node.output());
    const bool on_host =
        belongs_to_runtime(node) || (computes_shape && environment.providers()[host]->claims(node));
    node.provider = on_host ? host : first_claimant(node, environment.providers());
    if (node.provider < 0) unclaimed.push_back(describe_with_types(node));
  }
}

}  // namespace

void partition(Graph& graph, const Environment& environment, OptimizationLevel level,
               const RewriteOptions& options, Precision precision) {
  const Providers& providers = environment.providers();
  graph.for_each_graph([](Graph& each) { prune_captures(each); });
  const auto is_unclaimed = [&](const Node& node) {
    return !belongs_to_runtime(node) && first_claimant(node, providers) < 0;
  };
  // A composite's parts may need widening in turn.
  for (bool changed = true; changed;) {
    changed = false;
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

  Strings unclaimed;
  graph.for_each_graph([&](Graph& each) { assign(each, environment, unclaimed); });
  if (!unclaimed.empty()) {
    fail(ErrorCode::kNotImplemented,
         "no provider can run these nodes:\n  {}\nExport the model with other element types.",
         join(unclaimed, "\n  "));
  }

  graph.for_each_graph([&](Graph& each) {
    for (int i = 0; i < std::ssize(providers); ++i)
      providers[i]->lower(each, {i, level, options, environment.threads(), precision});
  });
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
