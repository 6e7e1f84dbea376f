#include <algorithm>

#include "passes/queries.h"
#include "providers/common/folded_transposes.h"
#include "providers/cpu/lowering/block_packing.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

/// The Linear or Conv node, or an integer one with scales, that makes `value`, if it can still take
/// more on. A group norm can take an activation too.
const Node* open_product(const Value& value, bool allows_norm = false) {
  const Node* node = value.producer();
  const bool is_product = node != nullptr && value.dtype() == DType::kFloat32 &&
                          (node->is(kLinear) || node->is(kBlockLinear) || node->is(kConv) ||
                           is_integer_product(*node) || (allows_norm && node->is(kGroupNorm)));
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

/// The columns are known even where the result's rank is not.
Dim linear_columns(const Node& linear) {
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
    const Dim columns = product->is(kLinear) ? linear_columns(*product) : y.dim(-1);
    const bool is_vector =
        size && !size->empty() && columns == size->back() &&
        std::all_of(size->begin(), size->end() - 1, [](int64_t n) { return n == 1; });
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
  const Node* product = node.input(0) != nullptr ? open_product(*node.input(0), true) : nullptr;
  const auto activation = product != nullptr ? as_activation(node) : std::nullopt;
  if (!activation) return {};
  Attributes attributes = product->attributes();
  set_attribute(attributes, activation_attribute("activation", *activation));
  return b.op(product->op().name, product->inputs(), std::move(attributes));
}

/// The two products of a gated MLP then share their rounded input and their tasks.
Replacement fuse_gate(Builder& b, const Node& multiply) {
  for (const int i : {0, 1}) {
    const Node* gate = multiply.input(i)->produced_by(kBlockLinear);
    const Node* product = open_product(*multiply.input(1 - i));
    if (gate == nullptr || product == nullptr || !product->is(kBlockLinear) ||
        !has_one_reader(*gate->output()) || gate->input(0) != product->input(0) ||
        activation_of(*gate).function == simd::Function::kIdentity ||
        !have_same_blocks(*gate, *product)) {
      continue;
    }
    if (gate->input(kBiasInput) != nullptr || gate->input(kResidualInput) != nullptr ||
        gate->input(kGateInput) != nullptr || product->input(kResidualInput) != nullptr) {
      continue;
    }
    return b.op(
        kBlockLinear,
        {gate->input(0), product->input(1), product->input(kBiasInput), nullptr, gate->input(1)},
        gate->attributes());
  }
  return {};
}

/// The kernel follows any strides in its inputs.
Replacement fuse_input_transposes(Builder& b, const Node& node) {
  return fold_input_transposes(b, node, kAttention, 3, [](const Ints&) { return true; });
}

/// If a value repeats each head of another several times in a row, returns that other.
Value* repeated_heads(const Value& value) {
  const Node* reshape = value.produced_by("Reshape");
  const Node* expand = reshape != nullptr ? reshape->input(0)->produced_by("Expand") : nullptr;
  const Node* view = expand != nullptr ? expand->input(0)->produced_by("Unsqueeze") : nullptr;
  if (view == nullptr || view->input(0)->rank() != 4 || value.rank() != 4) return nullptr;
  const Dims& s = view->input(0)->shape();
  const Dim group = expand->output()->dim(-3);
  if (!s[1].is_constant() || !group.is_constant() || group.value() <= 0) return nullptr;
  // If there are no keys, the Reshape may copy the group's size instead. It then fails unless the
  // batch is empty, and attention over an empty batch does not depend on the number of keys.
  const Dim keys = value.dim(2) == s[2] ? s[2] : nonzero_or(s[2], group);
  const bool is_repetition = view->output()->facts.shape == Dims{s[0], s[1], 1, s[2], s[3]} &&
                             expand->output()->facts.shape == Dims{s[0], s[1], group, s[2], s[3]} &&
                             value.shape() == Dims{s[0], s[1] * group, keys, s[3]};
  return is_repetition ? view->input(0) : nullptr;
}

bool reads_keys_as_they_lie(const Node& attention) {
  return attention.ints(kPermutations[1]) == iota(0, 4) &&
         attention.ints(kPermutations[2]) == iota(0, 4);
}

Replacement fuse_repeated_heads(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  inputs[1] = repeated_heads(*node.input(1));
  inputs[2] = repeated_heads(*node.input(2));
  if (inputs[1] == nullptr || inputs[2] == nullptr || !reads_keys_as_they_lie(node)) return {};
  const Dim group = node.input(1)->dim(1) / inputs[1]->dim(1);
  if (!group.is_constant() || inputs[1]->dim(1) != inputs[2]->dim(1) ||
      node.input(1)->dim(1) != node.input(2)->dim(1)) {
    return {};
  }
  Attributes attributes = node.attributes();
  set_attribute(attributes, {"group", node.integer("group") * group.value()});
  return b.op(kAttention, inputs, std::move(attributes));
}

/// Returns where a Slice ends, if it takes the first keys of a cache.
Value* key_count(const Value& value) {
  const Node* slice = value.produced_by("Slice");
  const auto is_just = [&](size_t i, double number) {
    return slice->input(i) != nullptr && slice->input(i)->scalar() == number;
  };
  if (slice == nullptr || !is_just(1, 0) || !is_just(3, 2) || slice->input(4) != nullptr)
    return nullptr;
  Value* end = slice->input(2);
  const auto& elements = end->facts.elements;
  return end->dtype() == DType::kInt64 && elements && elements->at(0).is_nonnegative() ? end
                                                                                       : nullptr;
}

Replacement fuse_first_keys(Builder& b, const Node& node) {
  if (!reads_keys_as_they_lie(node) || node.input(kKeyCountInput) != nullptr) return {};
  Values inputs = node.inputs();
  inputs.resize(kKeyCountInput);
  for (const size_t i : {1, 2}) {
    if (inputs.emplace_back(key_count(*inputs[i])) == nullptr) return {};
    inputs[i] = inputs[i]->producer()->input(0);
  }
  return b.op(kAttention, inputs, node.attributes());
}

/// The rows of the result must stay contiguous.
Replacement fuse_output_transpose(Builder& b, const Node& transpose) {
  const Value& y = *transpose.input(0);
  if (y.produced_by(kAttention) == nullptr || !has_one_reader(y)) return {};
  return fold_result_transpose(b, transpose, kAttention,
                               [](const Ints& order) { return order[3] == 3; });
}

}  // namespace

Rules fusion_rules() {
  return {
      {"fuse_addend", {"Add"}, fuse_addend},
      {"fuse_activation", {}, fuse_activation},
      {"fuse_gate", {"Mul"}, fuse_gate},
      {"fuse_input_transposes", {kAttention}, fuse_input_transposes},
      {"fuse_repeated_heads", {kAttention}, fuse_repeated_heads},
      {"fuse_first_keys", {kAttention}, fuse_first_keys},
      {"fuse_output_transpose", {"Transpose"}, fuse_output_transpose},
  };
}

}  // namespace onward::cpu
