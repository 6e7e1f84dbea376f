#include "providers/dml/lowering.h"

#include "ops/linear/matmul.h"
#include "passes/queries.h"
#include "providers/common/folded_transposes.h"
#include "providers/dml/kernels/elementwise/activations.h"
#include "providers/dml/kernels/fused.h"

namespace onward::dml {
namespace {

void product_shapes(Inference& c) {
  c.set_shape(ops::matmul_shape(folded_shape(c, 0), folded_shape(c, 1)));
}

Values product_parts(Builder& b, const Node& node) {
  const auto operand = [&](size_t i) {
    const Expr x = b(node.input(i));
    return node.has(kPermutations[i]) ? x.transpose(node.ints(kPermutations[i])) : x;
  };
  const Expr y = operand(0).with("MatMul", operand(1));
  return {apply_activation(b, node, node.input(2) != nullptr ? y + b(node.input(2)) : y)};
}

/// Defines an operator that is `standard` followed by an activation.
OpDef activated(const OpDef& standard, const char* name) {
  OpDef op = {.name = name,
              .signature = standard.signature,
              .attributes = standard.attributes,
              .shapes = standard.shapes,
              .flops = standard.flops};
  op.attributes.insert(op.attributes.end(), {{"activation", ""}, "activation_numbers"});
  op.decompose = [inner = standard.name](Builder& b, const Node& node) -> Values {
    Attributes attributes = node.attributes();
    std::erase_if(attributes,
                  [](const Attribute& each) { return each.name.starts_with("activation"); });
    return {apply_activation(b, node, b.op(inner, node.inputs(), std::move(attributes)))};
  };
  return op;
}

Replacement last_axis_softmax(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  Ints swap = iota(0, x->rank());
  std::swap(swap[resolve_axis(node.integer("axis"), x->rank())], swap.back());
  if (swap.back() + 1 == x->rank()) return {};
  return x.transpose(swap).then(node.op().name, {{"axis", -1}}).transpose(swap);
}

Replacement cast_to_bool(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  return node.output()->dtype() == DType::kBool ? x.with("Equal", x.like(0)).then("Not")
                                                : Replacement();
}

/// Returns the producer of input `i`, if it is on the node's device, serves nothing else, and has
/// applied no activation.
const Node* open_producer(const Node& node, size_t i) {
  const Node* producer = node.input(i)->producer();
  const bool is_open = producer != nullptr && producer->provider == node.provider &&
                       node.input(i)->has_one_use() &&
                       !(producer->has("activation") && !producer->string("activation").empty());
  return is_open ? producer : nullptr;
}

bool is_product(const Node& node) { return node.is("MatMul") || node.is(kFusedProduct); }

/// DirectML's product follows any strides, but has only four axes.
Replacement transposed_product(Builder& b, const Node& node) {
  return fold_input_transposes(b, node, kFusedProduct, 2,
                               [](const Ints& order) { return order.size() <= 4; });
}

Replacement product_with_bias(Builder& b, const Node& add) {
  for (const size_t i : {0, 1}) {
    const Node* product = open_producer(add, i);
    Value* bias = add.input(1 - i);
    // A bias that varied along some axes of the batch could keep them from merging.
    if (product == nullptr || !is_product(*product) || product->input(2) != nullptr ||
        product->input(0)->rank() < 2 || product->input(1)->rank() < 2 ||
        !broadcasts_into(*bias, *add.input(i)) || (bias->rank() > 2 && add.output()->rank() > 4))
      continue;
    return b.op(kFusedProduct, {product->input(0), product->input(1), bias}, product->attributes());
  }
  return {};
}

Replacement fuse_activation(Builder& b, const Node& node) {
  const Node* producer = is_activation(node) ? open_producer(node, 0) : nullptr;
  if (producer == nullptr) return {};
  const char* op = is_product(*producer)  ? kFusedProduct
                   : producer->is("Conv") ? kFusedConv
                   : producer->is("Add")  ? kFusedAdd
                                          : nullptr;
  if (op == nullptr) return {};
  Attributes attributes = producer->attributes();
  for (Attribute& each : activation_attributes(node)) set_attribute(attributes, std::move(each));
  return b.op(op, producer->inputs(), std::move(attributes));
}

}  // namespace

void define_private_ops(OpRegistry& ops) {
  ops.add(activated(ops.get("Conv"), kFusedConv));
  ops.add(activated(ops.get("Add"), kFusedAdd));
  ops.add(
      {.name = kFusedProduct,
       .signature = "T:float, T, T? -> T",
       .attributes = {kPermutations[0], kPermutations[1], {"activation", ""}, "activation_numbers"},
       .shapes = product_shapes,
       .flops = folded_product_flops,
       .decompose = product_parts});
}

void lower_graph(Graph& graph, const Lowering& lowering) {
  // Without these some nodes have no description, so they cannot be switched off.
  const Rules needed = {{"dml_softmax", {"Softmax", "LogSoftmax"}, last_axis_softmax},
                        {"dml_cast_to_bool", {"Cast"}, cast_to_bool}};
  rewrite(graph, lowering.own({needed}), {});
  if (lowering.level < OptimizationLevel::kExtended) return;
  const Rules fusions = {{"dml_transposed_product", {"MatMul", kFusedProduct}, transposed_product},
                         {"dml_product_with_bias", {"Add"}, product_with_bias},
                         {"dml_activation", {}, fuse_activation}};
  rewrite(graph, lowering.own({fusions}), lowering.options);
}

}  // namespace onward::dml
