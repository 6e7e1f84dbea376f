#include "runtime/regions.h"

#include <algorithm>

#include "passes/passes.h"
#include "runtime/evaluation.h"
#include "runtime/partition.h"

namespace onward {

void expand_for_other_runtimes(Graph& graph, const Metadata& metadata) {
  // Opset 20 has Gelu and LayerNormalization. A newer one would shut out runtimes that could read
  // the original, for the sake of composites that they can find again.
  const auto original = metadata.opsets.find("");
  const int64_t newest =
      std::max<int64_t>(20, original != metadata.opsets.end() ? original->second : 0);
  expand_composites(graph, [&](const Node& node) {
    return node.op().is_private() || (node.op().domain().empty() && node.op().since > newest);
  });
}

void offer_regions(Graph& graph, const Metadata& metadata, const SessionConfig& config) {
  const auto compiles = [](const auto& provider) { return provider->features().compiles_regions; };
  if (std::ranges::none_of(config.providers, compiles)) return;
  if (config.level >= OptimizationLevel::kBasic)
    optimize(graph, {make_evaluator(graph, config), config.disabled_rules}, false);
  expand_for_other_runtimes(graph, metadata);
  for (auto provider = config.providers.begin(); provider != config.providers.end(); ++provider) {
    if (!compiles(*provider)) continue;
    const auto is_free = [&](const Node& node) {
      return std::none_of(config.providers.begin(), provider,
                          [&](const auto& earlier) { return earlier->claims(node); });
    };
    add_private_ops(graph, {*provider});
    graph.for_each_graph([&](Graph& each) {
      each.erase_dead_nodes();
      (*provider)->take_regions(each, metadata, is_free);
    });
  }
}

}  // namespace onward
