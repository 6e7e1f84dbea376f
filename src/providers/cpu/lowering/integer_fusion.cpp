// Rules about the nodes around integer products.

#include "ops/formulas.h"
#include "ops/quantization.h"
#include "passes/queries.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

/// A sum of this many products of two differences of codes cannot overflow.
constexpr int64_t kMaxExactDepth = INT32_MAX / (255 * 255);

bool is_single(const Value& value) {
  const auto shape = value.facts.static_shape();
  return shape && product(*shape) == 1;
}

/// The integer product that makes `value` for one reader, if it has nothing after its scales yet.
const Node* open_product(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr || !is_integer_product(*node) || !has_one_reader(value)) return nullptr;
  const bool is_closed = node->input(kBiasInput) != nullptr ||
                         node->input(kResidualInput) != nullptr || node->flag("activation");
  return is_closed ? nullptr : node;
}

/// Whether it has one element, or one for each column of `y`, and leaves the shape of `y` alone.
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
    const Node* product = open_product(*add.input(i));
    if (product != nullptr && product->input(kOffsetsInput) == nullptr &&
        is_per_column(*add.input(1 - i), *add.input(i))) {
      return with_vector(b, *product, kOffsetsInput, add.input(1 - i));
    }
  }
  return {};
}

Replacement fuse_cast(Builder& b, const Node& cast) {
  const Node* product = open_product(*cast.input(0));
  if (product == nullptr || product->input(kScalesInput) != nullptr ||
      cast.output()->dtype() != DType::kFloat32) {
    return {};
  }
  return with_vector(b, *product, kScalesInput, b.scalar(DType::kFloat32, 1));
}

Replacement fuse_scales(Builder& b, const Node& mul) {
  for (const int i : {0, 1}) {
    const Node* product = open_product(*mul.input(i));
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
  if (scale != nullptr && (scale->rank() > 1 || !is_single(*scale))) return {};
  Values inputs = node.inputs();
  inputs[0] = transposed->source;
  Values results = b.copy(node, inputs).outputs();
  results[0] = b(results[0]).transpose(transposed->permutation);
  return results;
}

/// The DequantizeLinear node that makes `value` from bytes, with one float32 scale or, if `axis` is
/// given, one for each place on that axis.
const Node* dequantizer_of(const Value& value, std::optional<int64_t> axis = {}) {
  const Node* node = value.produced_by("DequantizeLinear");
  if (node == nullptr || !ops::is_byte_integer(node->input(0)->dtype()) ||
      value.dtype() != DType::kFloat32 || node->input(1)->dtype() != DType::kFloat32 ||
      node->flag("block_size")) {
    return nullptr;
  }
  if (is_single(*node->input(1))) return node;
  const bool fits =
      axis && node->input(1)->rank() == 1 &&
      (node->integer("axis") == *axis || node->integer("axis") == *axis - value.rank());
  return fits ? node : nullptr;
}

/// Large weights are not dequantized at load, so this saves doing that, and packing, in every run.
Replacement multiply_codes(Builder& b, const Node& node) {
  const bool is_conv = node.is("Conv");
  const auto shape = node.input(1)->facts.static_shape();
  if (!shape || (is_conv ? shape->size() < 3 : shape->size() != 2)) return {};
  const Node* x = dequantizer_of(*node.input(0));
  const Node* w = dequantizer_of(*node.input(1), is_conv ? 0 : 1);
  if (x == nullptr || w == nullptr || w->input(0)->constant() == nullptr ||
      (is_conv ? product(*shape, 1) : shape->front()) > kMaxExactDepth) {
    return {};
  }
  const Expr sums = b.op(is_conv ? "ConvInteger" : "MatMulInteger",
                         {x->input(0), w->input(0), x->input(2), w->input(2)}, node.attributes());
  const auto along_output = [&](Expr vector) {
    return is_conv ? ops::per_channel(vector, b(w->input(0))) : vector;
  };
  const Expr scale = b(x->input(1)).reshape({}) * b(w->input(1));
  const Expr y = sums.cast(DType::kFloat32) *
                 (is_single(*w->input(1)) ? scale.reshape({}) : along_output(scale));
  if (node.input(2) == nullptr) return y;
  return y + along_output(b(node.input(2)).reshape({shape->front()}));
}

}  // namespace

Rules dequantized_product_rules() {
  return {{"multiply_codes", {"MatMul", "Conv"}, multiply_codes}};
}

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
