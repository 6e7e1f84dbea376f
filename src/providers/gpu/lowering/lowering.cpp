#include "providers/gpu/lowering/lowering.h"

#include "ops/attention/attention.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"
#include "passes/queries.h"
#include "providers/gpu/lowering/fused_chain.h"

namespace onward::gpu {
namespace {

/// Longer ones would take long to compile, and gain little.
constexpr size_t kMaxChainNodes = 48;

std::string permutation_name(size_t i) { return text("perm{}", i); }
const char* transposed_flag(size_t i) { return i == 0 ? "transA" : "transB"; }

void product_shapes(Inference& c) {
  const auto operand = [&](size_t i) {
    return c.node.flag(transposed_flag(i)) ? permute(c.shape(i), ops::swap_last_axes(c.rank(i)))
                                           : c.shape(i);
  };
  c.set_shape(ops::matmul_shape(operand(0), operand(1)));
}

double product_flops(const Inference& c) {
  const Dim& depth = c.shape(0)[c.rank(0) - (c.node.flag("transA") ? 2 : 1)];
  return 2 * static_cast<double>(product(*c.out().shape).value()) *
         static_cast<double>(depth.value());
}

void attention_shapes(Inference& c) {
  const auto operand = [&](size_t i) {
    c.require_rank(i, 4, "Q, K and V");
    return permute(c.shape(i), attention_permutation(c.node, i));
  };
  const Dims y =
      ops::attention_shape(operand(0), operand(1), operand(2), c.has(3) ? c.shape(3) : Dims());
  c.set_shape(permute(y, attention_permutation(c.node, 3)));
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

/// Returns input `i` before its Transpose, if that is on the node's own device.
std::optional<Transposed> own_transpose(const Node& node, size_t i) {
  const Node* producer = node.input(i)->producer();
  if (producer == nullptr || producer->provider != node.provider) return std::nullopt;
  return as_transpose(*node.input(i));
}

Replacement with_input(Builder& b, const Node& node, const char* op, size_t i, Value* input,
                       Attribute attribute) {
  Values inputs = node.inputs();
  inputs[i] = input;
  Attributes attributes = node.attributes();
  set_attribute(attributes, std::move(attribute));
  return b.op(op, inputs, std::move(attributes));
}

Replacement transposed_product(Builder& b, const Node& node) {
  for (const size_t i : {0, 1}) {
    const auto found = own_transpose(node, i);
    const int64_t rank = node.input(i)->rank();
    if (!found || rank < 2 || found->permutation != ops::swap_last_axes(rank)) continue;
    return with_input(b, node, kProduct, i, found->source,
                      {transposed_flag(i), !node.flag(transposed_flag(i))});
  }
  return {};
}

Replacement transposed_attention_input(Builder& b, const Node& node) {
  for (const size_t i : {0, 1, 2}) {
    const auto found = own_transpose(node, i);
    if (!found || found->permutation.size() != 4) continue;
    return with_input(
        b, node, kAttention, i, found->source,
        {permutation_name(i), permute(found->permutation, attention_permutation(node, i))});
  }
  return {};
}

Replacement transposed_attention_output(Builder& b, const Node& transpose) {
  const auto found = as_transpose(*transpose.output());
  if (!found || found->source->producer() == nullptr || !found->source->has_one_use()) return {};
  const Node& node = *found->source->producer();
  if (node.provider != transpose.provider ||
      !(node.is(kAttention) || node.is(ops::kScaledAttention)))
    return {};
  return with_input(
      b, node, kAttention, 0, node.input(0),
      {permutation_name(3), permute(attention_permutation(node, 3), found->permutation)});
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

Ints attention_permutation(const Node& node, size_t i) {
  const std::string name = permutation_name(i);
  return node.has(name) ? node.ints(name) : iota(0, 4);
}

void define_private_ops(OpRegistry& ops) {
  if (ops.find(kFusedChain) != nullptr) return;  // The session has another GPU.
  ops.add({.name = kFusedChain,
           .signature = "any... -> *",
           .attributes = {"statements", "may_fail", "to"},
           .types = [](Inference& c) { c.out().type.dtype = c.node.dtype("to"); },
           .shapes = ops::broadcast_shapes});
  ops.add({.name = kProduct,
           .signature = "T:number, T -> T",
           .attributes = {{"transA", 0}, {"transB", 0}, {"bf16", 0}},
           .shapes = product_shapes,
           .flops = product_flops});
  const OpDef& standard = ops.get(ops::kScaledAttention);
  OpDef attention = {kAttention, 1, standard.signature, standard.attributes};
  attention.attributes.insert(attention.attributes.end(), {"perm0", "perm1", "perm2", "perm3"});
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
