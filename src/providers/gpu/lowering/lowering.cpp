#include "providers/gpu/lowering/lowering.h"

#include "ops/attention/attention.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"
#include "passes/queries.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/lowering/fused_chain.h"

namespace onward::gpu {
namespace {

/// Longer ones would take long to compile, and gain little.
constexpr size_t kMaxChainNodes = 48;

void product_shapes(Inference& c) {
  c.set_shape(ops::matmul_shape(folded_shape(c, 0), folded_shape(c, 1)));
}

void attention_shapes(Inference& c) {
  const auto operand = [&](size_t i) {
    c.require_rank(i, 4, "Q, K and V");
    return folded_shape(c, i);
  };
  const Dims y =
      ops::attention_shape(operand(0), operand(1), operand(2), c.has(3) ? c.shape(3) : Dims());
  c.set_shape(permute(y, folded_permutation(c.node, kResultPermutation, 4)));
}

/// The bias then joins the activation's fused chain.
Replacement split_off_bias(Builder& b, const Node& conv) {
  Value* bias = conv.input(2);
  if (bias == nullptr) return {};
  Shape shape(conv.output()->rank() - 1, 1);
  shape[0] = bias->constant() != nullptr ? bias->constant()->size() : -1;
  return b.op("Conv", {conv.input(0), conv.input(1)}, conv.attributes()) +
         (bias->constant() != nullptr ? b.constant(bias->constant()->reshaped(shape))
                                      : b(bias).reshape(shape));
}

/// Vendors' routines can swap a matrix's two axes, and no others.
Replacement transposed_product(Builder& b, const Node& node) {
  return fold_input_transposes(b, node, kProduct, 2, [](const Ints& order) {
    const int64_t rank = std::ssize(order);
    return rank >= 2 && (order == ops::swap_last_axes(rank) || order == iota(0, rank));
  });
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
  gather_chains(graph, provider, {operands, fits, kMaxChainNodes, kMaxChainInputs, build});
}

}  // namespace

void define_private_ops(OpRegistry& ops) {
  if (ops.find(kFusedChain) != nullptr) return;  // The session has another GPU.
  ops.add({.name = kFusedChain,
           .signature = "any... -> *",
           .attributes = {"statements", "may_fail", "to"},
           .types = [](Inference& c) { c.out().type.dtype = c.node.dtype("to"); },
           .shapes = ops::broadcast_shapes});
  ops.add({.name = kProduct,
           .signature = "T:number, T -> T",
           .attributes = {kPermutations[0], kPermutations[1], {"bf16", 0}},
           .shapes = product_shapes,
           .flops = folded_product_flops});
  const OpDef& standard = ops.get(ops::kScaledAttention);
  OpDef attention = {kAttention, 1, standard.signature, standard.attributes};
  attention.attributes.insert(attention.attributes.end(), kPermutations.begin(),
                              kPermutations.end());
  attention.shapes = attention_shapes;
  ops.add(std::move(attention));
}

void lower_graph(Graph& graph, const Lowering& lowering) {
  const auto product = [&](Builder& b, const Node& node) -> Replacement {
    return b.op(kProduct, node.inputs(), {{"bf16", lowering.precision == Precision::kBFloat16}});
  };
  // Without this step some nodes have no kernel, so it cannot be switched off.
  rewrite(graph,
          lowering.own(
              {{{"gpu_product", {"MatMul"}, product}, {"gpu_bias", {"Conv"}, split_off_bias}}}),
          {});
  if (lowering.level < OptimizationLevel::kExtended) return;
  const Rules transposes = {
      {"gpu_transposed_product", {kProduct}, transposed_product},
      {"gpu_transposed_attention", {ops::kScaledAttention, kAttention}, transposed_attention_input},
      {"gpu_transposed_attention", {"Transpose"}, transposed_attention_output}};
  rewrite(graph, lowering.own({transposes}), lowering.options);
  if (lowering.options.allows("fuse_elementwise_chains"))
    fuse_elementwise_chains(graph, lowering.provider);
}

}  // namespace onward::gpu
