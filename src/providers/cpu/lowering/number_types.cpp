// Choosing between codes and floats for the work of a quantized model.

#include <algorithm>

#include "ops/decomposition.h"
#include "ops/quantized/quantization.h"
#include "passes/queries.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

using enum DType;

/// This bounds the product of two differences of codes.
constexpr int64_t kMaxProduct = 255 * 255;
/// float32 holds every integer up to this.
constexpr int64_t kMaxFloatInteger = 1 << 24;

/// Returns the DequantizeLinear node that makes `value` from bytes, with one float32 scale or, if
/// `axis` is given, one for each position on that axis.
const Node* dequantizer_of(const Value& value, std::optional<int64_t> axis = {}) {
  const Node* node = value.produced_by("DequantizeLinear");
  if (node == nullptr || !ops::is_byte_integer(node->input(0)->dtype()) ||
      value.dtype() != kFloat32 || node->input(1)->dtype() != kFloat32 ||
      node->flag("block_size")) {
    return nullptr;
  }
  if (ops::has_one_element(*node->input(1))) return node;
  if (!axis || node->input(1)->rank() != 1) return nullptr;
  const int64_t given = node->integer("axis");
  return given == *axis || given == *axis - value.rank() ? node : nullptr;
}

/// Large weights are not dequantized at load, so this saves doing that, and packing, in every run.
Replacement multiply_codes(Builder& b, const Node& node) {
  const bool is_conv = node.is("Conv");
  const auto shape = node.input(1)->facts.static_shape();
  if (!shape || (is_conv ? shape->size() < 3 : shape->size() != 2)) return {};
  if ((is_conv ? product(*shape, 1) : shape->front()) > INT32_MAX / kMaxProduct) return {};
  const auto transposed = as_transpose(*node.input(1));
  const bool is_transposed = transposed && transposed->permutation == Ints{1, 0};
  const Node* x = dequantizer_of(*node.input(0));
  const Node* w = is_transposed ? dequantizer_of(*transposed->source, 0)
                                : dequantizer_of(*node.input(1), is_conv ? 0 : 1);
  if (x == nullptr || w == nullptr || w->input(0)->constant() == nullptr) return {};

  const Expr weights = is_transposed ? b(w->input(0)).transpose({1, 0}) : b(w->input(0));
  const Expr sums = b.op(is_conv ? "ConvInteger" : "MatMulInteger",
                         {x->input(0), weights, x->input(2), w->input(2)}, node.attributes());
  const auto along_output = [&](Expr vector) {
    return is_conv ? ops::per_channel(vector, weights) : vector;
  };
  const Expr scale = b(x->input(1)).reshape({}) * b(w->input(1));
  const Expr y = sums.cast(kFloat32) *
                 (ops::has_one_element(*w->input(1)) ? scale.reshape({}) : along_output(scale));
  if (node.input(2) == nullptr) return y;
  return y + along_output(b(node.input(2)).reshape({shape->front()}));
}

/// Returns whether a ConvInteger node is depthwise, and its sums stay exact in float32 when `bias`
/// is added.
bool is_short_depthwise(const Node& conv, int64_t bias) {
  const auto shape = conv.input(1)->facts.static_shape();
  return shape && shape->size() >= 3 && (*shape)[0] > 1 && (*shape)[0] == conv.integer("group") &&
         (*shape)[1] == 1 && product(*shape, 2) <= (kMaxFloatInteger - bias) / kMaxProduct;
}

bool is_only_cast_to_float(const Value& sums) {
  if (!sums.has_one_use()) return false;
  const Node& reader = *sums.uses()[0].node;
  return reader.is("Cast") && reader.output()->dtype() == kFloat32;
}

/// Sums that are cast to float32, with or without a constant bias, need never be integers.
bool stays_in_floats(const Node& conv) {
  const Value& sums = *conv.output();
  if (is_only_cast_to_float(sums)) return is_short_depthwise(conv, 0);
  const Node* add = sums.has_one_use() ? sums.uses()[0].node : nullptr;
  if (add == nullptr || !add->is("Add") || add->input(1)->constant() == nullptr ||
      !is_only_cast_to_float(*add->output())) {
    return false;
  }
  int64_t largest = 0;
  for (const int64_t bias : add->input(1)->constant()->to_ints()) {
    largest = std::max(largest, std::abs(bias));
  }
  return is_short_depthwise(conv, largest);
}

/// A depthwise convolution would use one lane of the integer tile.
Replacement depthwise_in_floats(Builder& b, const Node& conv) {
  if (!is_short_depthwise(conv, 0) || stays_in_floats(conv)) return {};
  return ops::convolve_codes_as(kFloat32, b, conv).cast(kInt32);
}

Replacement depthwise_stays_in_floats(Builder& b, const Node& cast) {
  const Node* add = cast.input(0)->produced_by("Add");
  const Node* conv = (add != nullptr ? add->input(0) : cast.input(0))->produced_by("ConvInteger");
  if (conv == nullptr || !stays_in_floats(*conv)) return {};
  const Expr sums = ops::convolve_codes_as(kFloat32, b, *conv);
  return add != nullptr ? sums + b(add->input(1)).cast(kFloat32) : sums;
}

}  // namespace

Rules number_type_rules() {
  return {
      {"multiply_codes", {"MatMul", "Conv"}, multiply_codes},
      {"depthwise_in_floats", {"ConvInteger"}, depthwise_in_floats},
      {"depthwise_stays_in_floats", {"Cast"}, depthwise_stays_in_floats},
  };
}

}  // namespace onward::cpu
