// Rules about the nodes around integer products.

#include "ops/quantized/quantization.h"
#include "passes/queries.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

/// Returns the integer product that makes `value` for one reader, if it has nothing after its
/// scales yet.
const Node* open_integer_product(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr || !is_integer_product(*node) || !has_one_reader(value)) return nullptr;
  const bool is_closed = node->input(kBiasInput) != nullptr || has_post_ops(*node) ||
                         coding_of(*node, "result_coding");
  return is_closed ? nullptr : node;
}

/// Returns whether the operand has one element, or one for each column of `y`, and leaves the shape
/// of `y` alone.
bool is_per_column(const Value& operand, const Value& y) {
  const auto shape = operand.facts.static_shape();
  if (!shape || !broadcasts_into(operand, y)) return false;
  return product(*shape) == 1 || (product(*shape) == shape->back() && y.dim(-1) == shape->back());
}

Value* with_vector(Builder& b, const Node& product, size_t i, Value* operand) {
  Values inputs = product.inputs();
  inputs.resize(kScalesInput + 1);
  inputs[i] = operand->rank() > 1 ? b(operand).reshape({-1}) : operand;
  return b.copy(product, inputs).output();
}

Replacement fuse_offsets(Builder& b, const Node& add) {
  if (add.output()->dtype() != DType::kInt32) return {};
  for (const int i : {0, 1}) {
    const Node* product = open_integer_product(*add.input(i));
    if (product != nullptr && product->input(kOffsetsInput) == nullptr &&
        is_per_column(*add.input(1 - i), *add.input(i))) {
      return with_vector(b, *product, kOffsetsInput, add.input(1 - i));
    }
  }
  return {};
}

Replacement fuse_cast(Builder& b, const Node& cast) {
  const Node* product = open_integer_product(*cast.input(0));
  if (product == nullptr || product->input(kScalesInput) != nullptr ||
      cast.output()->dtype() != DType::kFloat32) {
    return {};
  }
  return with_vector(b, *product, kScalesInput, b.scalar(DType::kFloat32, 1));
}

Replacement fuse_scales(Builder& b, const Node& mul) {
  for (const int i : {0, 1}) {
    const Node* product = open_integer_product(*mul.input(i));
    const Value* scales = product != nullptr ? product->input(kScalesInput) : nullptr;
    if (scales != nullptr && scales->scalar() == 1.0 &&
        is_per_column(*mul.input(1 - i), *mul.input(i))) {
      return with_vector(b, *product, kScalesInput, mul.input(1 - i));
    }
  }
  return {};
}

/// With one scale for the whole tensor, the order of the axes does not matter.
Replacement quantize_before_transpose(Builder& b, const Node& node) {
  const auto transposed = as_transpose(*node.input(0));
  const int64_t rank = node.input(0)->rank();
  if (!transposed || rank < 3 || transposed->permutation != to_channels_first(rank)) return {};
  const Value* scale = node.input(1);
  if (scale != nullptr && (scale->rank() > 1 || !ops::has_one_element(*scale))) return {};
  Values inputs = node.inputs();
  inputs[0] = transposed->source;
  Values results = b.copy(node, inputs).outputs();
  results[0] = b(results[0]).transpose(transposed->permutation);
  return results;
}

}  // namespace

Rules quantization_layout_rules() {
  return {{"channels_last_quantization",
           {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"},
           quantize_before_transpose}};
}

Rules integer_fusion_rules() {
  return {
      {"fuse_offsets", {"Add"}, fuse_offsets},
      {"fuse_cast", {"Cast"}, fuse_cast},
      {"fuse_scales", {"Mul"}, fuse_scales},
  };
}

}  // namespace onward::cpu
