#include <algorithm>

#include "passes/queries.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

/// The Linear or Conv node, or an integer one with scales, that makes `value`, if it can still take
/// more on.
const Node* open_product(const Value& value) {
  const Node* node = value.producer();
  const bool is_product = node != nullptr && value.dtype() == DType::kFloat32 &&
                          (node->is(kLinear) || node->is(kConv) || is_integer_product(*node));
  return is_product && has_one_reader(value) &&
                 activation_of(*node).function == simd::Function::kIdentity
             ? node
             : nullptr;
}

Expr with_input(Builder& b, const Node& product, size_t i, Value* input) {
  Values inputs = product.inputs();
  inputs.resize(std::max(inputs.size(), kResidualInput + 1));
  inputs[i] = input;
  return b(b.copy(product, inputs).output());
}

/// Known even where the result's rank is not.
Dim columns_of(const Node& linear) {
  if (linear.has("weight_shape")) return linear.ints("weight_shape")[1];
  return linear.input(1)->dim(linear.flag("transposed") ? 0 : 1);
}

Replacement fuse_addend(Builder& b, const Node& add) {
  for (const int i : {0, 1}) {
    const Node* product = open_product(*add.input(i));
    if (product == nullptr || product->input(kResidualInput) != nullptr) continue;
    const Value& y = *product->output();
    Value* addend = add.input(1 - i);
    const auto size = addend->facts.static_shape();
    const Dim columns = product->is(kLinear) ? columns_of(*product) : y.dim(-1);
    const bool is_vector =
        size && !size->empty() && element_count(*size) == size->back() && columns == size->back();
    if (is_vector && product->input(kBiasInput) == nullptr &&
        addend->rank() <= std::max<int64_t>(y.rank(), 1)) {
      return with_input(b, *product, kBiasInput, b(addend).reshape({-1}));
    }
    // The kernel copes with any broadcast, but gains only if there turns out to be none.
    if (is_likely_same_shape(y, *addend)) return with_input(b, *product, kResidualInput, addend);
  }
  return {};
}

Replacement fuse_activation(Builder& b, const Node& node) {
  const Node* product = node.input(0) != nullptr ? open_product(*node.input(0)) : nullptr;
  const auto activation = product != nullptr ? as_activation(node) : std::nullopt;
  if (!activation) return {};
  Attributes attributes = product->attributes();
  set_attribute(attributes, activation_attribute("activation", *activation));
  return b.op(product->op().name, product->inputs(), std::move(attributes));
}

/// The kernel follows any strides, except that the rows of the result must be contiguous.
Replacement fuse_input_transposes(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  Attributes attributes = node.attributes();
  for (size_t i = 0; i < 3; ++i) {
    const auto transposed = as_transpose(*inputs[i]);
    if (!transposed) continue;
    const Ints total = permute(transposed->permutation, node.ints(kAttentionPermutations[i]));
    inputs[i] = transposed->source;
    set_attribute(attributes, {kAttentionPermutations[i], total});
  }
  if (inputs == node.inputs()) return {};
  return b.op(kAttention, inputs, std::move(attributes));
}

Replacement fuse_output_transpose(Builder& b, const Node& node) {
  const auto transposed = as_transpose(*node.output());
  const Node* attention = node.input(0)->produced_by(kAttention);
  if (!transposed || attention == nullptr || !has_one_reader(*node.input(0))) return {};
  const Ints total = permute(attention->ints(kAttentionPermutations[3]), transposed->permutation);
  if (total[3] != 3) return {};
  Attributes attributes = attention->attributes();
  set_attribute(attributes, {kAttentionPermutations[3], total});
  return b.op(kAttention, attention->inputs(), std::move(attributes));
}

}  // namespace

Rules fusion_rules() {
  return {
      {"fuse_addend", {"Add"}, fuse_addend},
      {"fuse_activation", {}, fuse_activation},
      {"fuse_input_transposes", {kAttention}, fuse_input_transposes},
      {"fuse_output_transpose", {"Transpose"}, fuse_output_transpose},
  };
}

}  // namespace onward::cpu
