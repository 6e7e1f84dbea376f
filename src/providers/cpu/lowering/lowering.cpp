#include "providers/cpu/lowering/lowering.h"

#include <algorithm>

#include "passes/passes.h"
#include "providers/cpu/lowering/block_packing.h"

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

void fuse_private_ops(Graph& graph, const Lowering& lowering) {
  const auto apply = [&](std::initializer_list<Rules> lists) {
    rewrite(graph, only_for(lowering.provider, lists), lowering.options);
  };
  const Rules folding = folding_rules(lowering.options.evaluate);
  if (lowering.level == OptimizationLevel::kAll) {
    apply({folding, layout_rules(), channels_last_rules(), quantization_layout_rules()});
  } else {
    apply({folding, layout_rules()});
  }
  merge_duplicates(graph);
  reroute_shape_queries(graph);
  apply({folding, layout_rules(), requantization_rules(), fusion_rules(), integer_fusion_rules()});
  apply({separable_rules()});
  reroute_shape_queries(graph);
  merge_duplicates(graph);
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
  const Rules packing = only_for(
      lowering.provider, {packing_rules(simd, lowering, team), integer_packing_rules(simd, team),
                          block_packing_rules(simd, team)});
  const bool has_private_ops = rewrite(graph, packing, {});
  if (lowering.level < OptimizationLevel::kExtended) return;
  if (has_private_ops) fuse_private_ops(graph, lowering);
  if (options.allows("gather_formulas")) gather_formulas(graph, lowering.provider);
}

}  // namespace onward::cpu
