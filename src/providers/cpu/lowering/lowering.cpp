#include "providers/cpu/lowering/lowering.h"

#include <algorithm>

#include "passes/passes.h"
#include "providers/common/channels_last.h"
#include "providers/cpu/lowering/block_packing.h"
#include "providers/cpu/lowering/stored_packing.h"

namespace onward::cpu {
namespace {

void fuse_private_ops(Graph& graph, const Lowering& lowering) {
  const auto apply = [&](std::initializer_list<Rules> lists) {
    rewrite(graph, lowering.own(lists), lowering.options);
  };
  const Rules folding = folding_rules(lowering.options.evaluate);
  if (lowering.level == OptimizationLevel::kAll) {
    apply({folding, layout_rules(), channels_last_rules(), norm_layout_rules(),
           quantization_layout_rules()});
  } else {
    apply({folding, layout_rules()});
  }
  merge_duplicates(graph);
  reroute_shape_queries(graph);
  apply({folding, layout_rules(), requantization_rules(), fusion_rules(), integer_fusion_rules()});
  apply({folding, layout_rules(), planar_rules()});
  apply({separable_rules()});
  reroute_shape_queries(graph);
  merge_duplicates(graph);
}

}  // namespace

void lower_graph(Graph& graph, const Lowering& lowering, const simd::Kernels& simd) {
  const RewriteOptions& options = lowering.options;
  Team team(lowering.threads);
  if (lowering.level >= OptimizationLevel::kExtended &&
      rewrite(graph, lowering.own({number_type_rules()}), options)) {
    rewrite(graph, lowering.own({folding_rules(options.evaluate)}), options);
  }
  // Without this step some nodes have no kernel, so it cannot be switched off.
  const Rules packing = lowering.own(
      {packing_rules(simd, lowering, team), integer_packing_rules(simd, lowering, team),
       block_packing_rules(simd, team), stored_packing_rules(simd, lowering, team)});
  const bool has_private_ops = rewrite(graph, packing, {});
  if (lowering.level < OptimizationLevel::kExtended) return;
  if (has_private_ops) fuse_private_ops(graph, lowering);
  if (options.allows("fuse_elementwise_chains")) fuse_elementwise_chains(graph, lowering.provider);
}

}  // namespace onward::cpu
