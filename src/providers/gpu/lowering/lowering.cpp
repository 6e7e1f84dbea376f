#include "providers/gpu/lowering/lowering.h"

#include "ops/attention/attention.h"
#include "ops/linear/matmul.h"
#include "ops/normalization/backward.h"
#include "ops/reduction/reductions.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "providers/common/channels_last.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/lowering/fused_chain.h"

namespace onward::gpu {
namespace {

/// Longer ones would take long to compile, and gain little.
constexpr size_t kMaxChainNodes = 48;

Replacement lower_suppression(Builder& b, const Node& node) {
  return b.op(kKeepBoxes, node.inputs(), node.attributes()).then(kListBoxes);
}

Replacement lower_attention_gradient(Builder& b, const Node& node) {
  return fold_attention_gradient(b, node, kAttentionGradient);
}

/// Vendors' routines can swap a matrix's two axes, and no others.
Replacement transposed_product(Builder& b, const Node& node) {
  return fold_input_transposes(b, node, kProduct, 2, [](const Ints& order) {
    const int64_t rank = std::ssize(order);
    return rank >= 2 && (order == ops::swap_last_axes(rank) || order == iota(0, rank));
  });
}

/// A Transpose that moves only axes of size 1 is a view. Layouts make many, of vectors and of 1×1
/// filters.
Replacement transpose_as_view(Builder& b, const Node& node) {
  const std::optional<Transposed> transposed = as_transpose(*node.output());
  if (!transposed) return {};
  Ints old_units;
  Ints new_units;
  Ints moved;
  for (int64_t i = 0; i < node.output()->rank(); ++i) {
    const int64_t axis = transposed->permutation[i];
    const bool is_unit = node.input(0)->dim(axis) == 1;
    (is_unit ? old_units : moved).push_back(axis);
    if (is_unit) new_units.push_back(i);
  }
  if (old_units.empty() || !std::ranges::is_sorted(moved)) return {};
  return b(node.input(0)).squeeze(old_units).unsqueeze(new_units);
}

bool has_four_axes(const Ints& order) { return order.size() == 4; }

Replacement transposed_attention_input(Builder& b, const Node& node) {
  return fold_input_transposes(b, node, kAttention, 3, has_four_axes);
}

Replacement transposed_attention_output(Builder& b, const Node& transpose) {
  const Value& y = *transpose.input(0);
  const bool is_attention =
      y.produced_by(kAttention) != nullptr || y.produced_by(ops::kScaledAttention) != nullptr;
  if (!is_attention || !y.has_one_use()) return {};
  return fold_result_transpose(b, transpose, kAttention, has_four_axes);
}

/// Returns the Cast from 16 bits that makes a value of float32, if a node of this provider is one.
Node* widening_of(const Value* value, int provider) {
  Node* cast = value != nullptr ? value->produced_by("Cast") : nullptr;
  const bool widens = cast != nullptr && cast->provider == provider &&
                      value->dtype() == DType::kFloat32 && is_float(cast->input(0)->dtype()) &&
                      size_of(cast->input(0)->dtype()) == 2;
  return widens ? cast : nullptr;
}

/// Kernels sum in float32 whatever they read, so the wide copy need not be made.
Replacement sum_of_narrow(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  for (size_t i = 0; i < (node.is(ops::kChannelSums) ? 2 : 1); ++i) {
    if (const Node* cast = widening_of(inputs[i], node.provider)) inputs[i] = cast->input(0);
  }
  if (inputs == node.inputs()) return {};
  return b.node(private_name(node), inputs, node.attributes(), node.outputs().size());
}

/// Gives each elementwise reader of a widened value a Cast of its own, which its chain takes in.
void separate_widenings(Graph& graph, int provider) {
  for (Node& node : graph.nodes()) {
    if (node.provider != provider || !is_expressible(node)) continue;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Node* cast = widening_of(node.input(i), provider);
      if (cast != nullptr && !node.input(i)->has_one_use())
        graph.set_input(node, i, Builder(graph, &node).copy(*cast, cast->inputs()).output());
    }
  }
}

void fuse_elementwise_chains(Graph& graph, int provider) {
  const auto operands = [](const Node& node) {
    return is_expressible(node) ? std::optional(node.inputs()) : std::nullopt;
  };
  // A smaller value would be computed again for each element that it is broadcast to.
  const auto fits = [](const Value& part, const Value& result) {
    return is_likely_same_shape(part, result) || have_same_shape(part, result);
  };
  const auto build = [&](Builder& b, const Chain& chain) -> Value* {
    if (chain.nodes.size() == 1) return nullptr;
    const FusedChain fused_chain = fused_chain_of(chain, graph.ops());
    return b.op(kFusedChain, chain.inputs,
                {{"statements", fused_chain.statements},
                 {"may_fail", fused_chain.may_fail},
                 {"to", chain.nodes.back()->output()->dtype()}});
  };
  separate_widenings(graph, provider);
  gather_chains(graph, provider, {operands, fits, kMaxChainNodes, kMaxChainInputs, build});
}

}  // namespace

void lower_graph(Graph& graph, const Lowering& lowering, const Abilities& abilities,
                 Rounding rounding) {
  const RewriteOptions& options = lowering.options;
  const auto apply = [&](std::initializer_list<Rules> lists) {
    return rewrite(graph, lowering.own(lists), options);
  };
  const bool has_libraries = abilities.has_network_libraries;
  const bool changes_layout = has_libraries && lowering.level == OptimizationLevel::kAll;
  // Without this step some nodes have no kernel, so it cannot be switched off.
  rewrite(graph,
          lowering.own(
              {product_rules(lowering.precision == Precision::kBFloat16),
               has_libraries ? convolution_rules(changes_layout, rounding) : Rules(),
               bias_rules(),
               {{"gpu_suppression", {"NonMaxSuppression"}, lower_suppression},
                {"gpu_attention_gradient", {ops::kAttentionGradient}, lower_attention_gradient}}}),
          {});
  if (lowering.level < OptimizationLevel::kExtended) return;

  if (has_libraries) {
    apply({folding_rules(options.evaluate), layout_rules(), byte_product_rules(),
           changes_layout ? channels_last_rules() : Rules(),
           changes_layout ? image_layout_rules() : Rules()});
    merge_duplicates(graph);
    reroute_shape_queries(graph);
    apply({product_epilogue_rules(), convolution_epilogue_rules()});
  }
  apply({{{"gpu_transposed_product", {kProduct}, transposed_product},
          {"gpu_transposed_attention",
           {ops::kScaledAttention, kAttention},
           transposed_attention_input},
          {"gpu_transposed_attention", {"Transpose"}, transposed_attention_output},
          {"gpu_sum_of_narrow",
           {"ReduceSum", "ReduceMean", ops::kSumToShape, ops::kChannelMoments, ops::kChannelSums},
           sum_of_narrow}},
         abilities.has_warps ? gradient_norm_rules() : Rules()});
  apply({{{"gpu_transpose_as_view", {"Transpose"}, transpose_as_view}}});
  reroute_shape_queries(graph);
  if (options.allows("gpu_rotation")) fuse_rotations(graph, lowering.provider);
  if (options.allows("fuse_elementwise_chains")) fuse_elementwise_chains(graph, lowering.provider);
  if (!abilities.has_warps) return;
  if (abilities.has_tensor_cores) apply({gated_product_rules()});
  if (options.allows("gpu_residual_norm")) fuse_residual_norms(graph, lowering.provider);
  if (options.allows("gpu_updates")) group_updates(graph, lowering.provider);
}

}  // namespace onward::gpu
