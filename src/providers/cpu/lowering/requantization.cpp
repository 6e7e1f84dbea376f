// Keeping a statically quantized model's tensors in codes from one product to the next.

#include "ops/per_axis.h"
#include "ops/quantized/quantization.h"
#include "passes/queries.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

const Node* product_for_one_reader(const Value& value) {
  const Node* node = value.producer();
  return node != nullptr && is_integer_product(*node) && has_one_reader(value) ? node : nullptr;
}

/// Smoothing multiplies each channel by a constant before it is quantized. If that follows an
/// integer product's activation, this returns the product's result and the factors, and otherwise
/// the value.
std::pair<Value*, Value*> without_smoothing(Value* value) {
  const Node* multiply = has_one_reader(*value) ? value->produced_by("Mul") : nullptr;
  for (size_t i = 0; multiply != nullptr && i < 2; ++i) {
    Value* y = multiply->input(i);
    Value* factors = multiply->input(1 - i);
    const Node* product = product_for_one_reader(*y);
    if (product != nullptr && activation_of(*product).function > simd::Function::kClamp &&
        is_constant_along(*factors, *y, -1) && y->dim(-1) == factors->constant()->size()) {
      return {y, factors};
    }
  }
  return {value, nullptr};
}

Replacement fuse_result_coding(Builder& b, const Node& quantize) {
  const auto [source, factors] = without_smoothing(quantize.input(0));
  const Node* product = product_for_one_reader(*source);
  const simd::ByteCoding coding = constant_coding(quantize);
  if (product == nullptr || !coding) return {};
  // A residual that turned out to broadcast would need a float result to be added to.
  if (product->input(kResidualInput) != nullptr && !product->flag("residual_fits")) return {};
  Attributes attributes = product->attributes();
  set_attribute(attributes, coding_attribute("result_coding", coding));
  Values inputs = product->inputs();
  if (factors != nullptr) {
    inputs.resize(kFactorsInput);
    inputs.push_back(b(factors).reshape({-1}));
  }
  return b.op(product->op().name, inputs, std::move(attributes));
}

/// Returns the product whose codes `value` is dequantized from, if nothing has happened in between.
/// Its attributes are changed to give `value` itself.
const Node* reopen(const Value& value, Attributes& attributes) {
  const auto codes = as_dequantized(value);
  const Node* product =
      codes && has_one_reader(value) ? product_for_one_reader(*codes->source) : nullptr;
  if (product == nullptr || coding_of(*product, "result_coding") != codes->coding ||
      has_post_ops(*product)) {
    return nullptr;
  }
  attributes = product->attributes();
  set_attribute(attributes, coding_attribute("result_coding", {}));
  set_attribute(attributes, coding_attribute("rounding", codes->coding));
  return product;
}

Replacement fuse_coded_addend(Builder& b, const Node& add) {
  if (!have_same_shape(*add.input(0), *add.input(1))) return {};
  for (const int i : {0, 1}) {
    Attributes attributes;
    const Node* product = reopen(*add.input(i), attributes);
    if (const Node* plain = product_for_one_reader(*add.input(i));
        plain != nullptr && add.output()->dtype() == DType::kFloat32 && !has_post_ops(*plain)) {
      product = plain;
      attributes = plain->attributes();
    }
    if (product == nullptr) continue;
    const auto codes = as_dequantized(*add.input(1 - i));
    Values inputs = product->inputs();
    inputs[kResidualInput] = codes ? codes->source : add.input(1 - i);
    set_attribute(attributes, {"residual_fits", true});
    if (codes) set_attribute(attributes, coding_attribute("residual_coding", codes->coding));
    return b.op(product->op().name, inputs, std::move(attributes));
  }
  return {};
}

Replacement fuse_activation_of_codes(Builder& b, const Node& node) {
  Attributes attributes;
  const Node* product = node.input(0) != nullptr ? reopen(*node.input(0), attributes) : nullptr;
  const auto activation = product != nullptr ? as_activation(node) : std::nullopt;
  if (!activation) return {};
  set_attribute(attributes, activation_attribute("activation", *activation));
  return b.op(product->op().name, product->inputs(), std::move(attributes));
}

/// Returns whether a dilation, or padding as wide as the kernel, may leave a window outside the
/// image.
bool may_miss_image(const Node& pool) {
  const Ints& kernel = pool.ints("kernel_shape");
  const Ints& pads = pool.ints("pads");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return true;
  }
  return !ops::is_everywhere(pool, "dilations", 1);
}

/// Dequantizing keeps the order of the codes.
Replacement max_pool_of_codes(Builder& b, const Node& pool) {
  const auto codes = as_dequantized(*pool.input(0));
  // No code stands for minus infinity, which is the maximum of nothing.
  if (!codes || pool.outputs().size() != 1 || may_miss_image(pool)) return {};
  const Node& dequantize = *pool.input(0)->producer();
  Values inputs = dequantize.inputs();
  inputs[0] = b.copy(pool, {codes->source}).output();
  return b.copy(dequantize, inputs).output();
}

Replacement same_codes_again(Builder&, const Node& quantize) {
  const auto codes = as_dequantized(*quantize.input(0));
  return codes && codes->coding == constant_coding(quantize) ? codes->source : nullptr;
}

/// This rule is for a model's input image, since only the Transpose of floats is vectorised.
Replacement transpose_before_quantizing(Builder& b, const Node& transpose) {
  const Node* quantize = transpose.input(0)->produced_by("QuantizeLinear");
  if (quantize == nullptr || !constant_coding(*quantize) || !has_one_reader(*transpose.input(0)))
    return {};
  const auto transposed = as_transpose(*transpose.output());
  const int64_t rank = transpose.output()->rank();
  if (!transposed || rank < 4 || transposed->permutation != to_channels_last(rank)) return {};
  Values inputs = quantize->inputs();
  inputs[0] = b.copy(transpose, {inputs[0]}).output();
  return b.copy(*quantize, inputs).output();
}

}  // namespace

Rules requantization_rules() {
  return {
      {"fuse_result_coding", {"QuantizeLinear"}, fuse_result_coding},
      {"fuse_coded_addend", {"Add"}, fuse_coded_addend},
      {"fuse_activation_of_codes", {}, fuse_activation_of_codes},
      {"max_pool_of_codes", {kMaxPool}, max_pool_of_codes},
      {"same_codes_again", {"QuantizeLinear"}, same_codes_again},
      {"transpose_before_quantizing", {"Transpose"}, transpose_before_quantizing},
  };
}

}  // namespace onward::cpu
