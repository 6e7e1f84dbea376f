#include "providers/cpu/lowering/lowering.h"

#include <algorithm>

#include "passes/passes.h"

namespace onward::cpu {
namespace {

/// The same rules, kept from other providers' nodes.
Rules only_for(int provider, std::initializer_list<Rules> lists) {
  Rules all;
  for (const Rules& list : lists) {
    for (Rule rule : list) {
      rule.apply = [provider, apply = std::move(rule.apply)](Builder& b, const Node& node) {
        return node.provider == provider ? apply(b, node) : Replacement();
      };
      all.push_back(std::move(rule));
    }
  }
  return all;
}

}  // namespace

void lower_graph(Graph& graph, const Lowering& lowering, const simd::Kernels& simd) {
  const RewriteOptions& options = lowering.options;
  Team team(lowering.threads);
  if (lowering.level >= OptimizationLevel::kExtended &&
      rewrite(graph, only_for(lowering.provider, {number_type_rules()}), options)) {
    rewrite(graph, only_for(lowering.provider, {folding_rules(options.evaluate)}), options);
  }
  // Without this step some nodes have no kernel, so it cannot be switched off.
  const Rules packing =
      only_for(lowering.provider, {packing_rules(simd, team), integer_packing_rules(simd, team)});
  if (!rewrite(graph, packing, {})) return;
  if (lowering.level < OptimizationLevel::kExtended) return;

  const Rules tidying =
      only_for(lowering.provider, {folding_rules(options.evaluate), layout_rules()});
  const Rules sinking =
      lowering.level == OptimizationLevel::kAll
          ? only_for(lowering.provider, {channels_last_rules(), quantization_layout_rules()})
          : Rules();
  rewrite(graph, only_for(lowering.provider, {tidying, sinking}), options);
  merge_duplicates(graph);
  reroute_shape_queries(graph);
  rewrite(graph, only_for(lowering.provider, {tidying, fusion_rules(), integer_fusion_rules()}),
          options);
  reroute_shape_queries(graph);
  merge_duplicates(graph);
}

}  // namespace onward::cpu
