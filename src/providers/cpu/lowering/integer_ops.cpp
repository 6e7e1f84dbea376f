#include "providers/cpu/lowering/integer_ops.h"

#include "ops/quantized/quantization.h"

namespace onward::cpu {
namespace {

void check_parameters(const Inference& c) {
  const Dim columns = c.node.has("weight_shape")
                          ? c.node.ints("weight_shape")[c.node.is(kIntegerLinear) ? 1 : 0]
                          : c.shape(1)[0];
  ops::require_one_or_each(c, kInputZeroInput, 1, "the input's zero point");
  ops::require_one_or_each(c, kWeightZeroInput, columns, "the weights' zero point");
  ops::require_one_or_each(c, kOffsetsInput, columns, "the integer bias");
  ops::require_one_or_each(c, kScalesInput, columns, "the scale");
}

}  // namespace

bool has_post_ops(const Node& product) {
  return product.input(kResidualInput) != nullptr || coding_of(product, "rounding") ||
         activation_of(product).function != simd::Function::kIdentity;
}

simd::ByteCoding coding_of(const Node& node, std::string_view attribute) {
  const Floats& numbers = node.floats(attribute);
  return numbers.empty() ? simd::ByteCoding()
                         : simd::ByteCoding{numbers[0], numbers[1], numbers[2] != 0};
}

Attribute coding_attribute(const char* name, const simd::ByteCoding& coding) {
  return {name, Floats{coding.scale, coding.zero, coding.is_signed ? 1.0F : 0.0F}};
}

DType dtype_of_codes(const simd::ByteCoding& coding) {
  return !coding ? DType::kFloat32 : coding.is_signed ? DType::kInt8 : DType::kUInt8;
}

simd::ByteCoding constant_coding(const Node& node) {
  const bool quantizes = node.is("QuantizeLinear");
  if (!quantizes && !node.is("DequantizeLinear")) return {};
  const DType codes = (quantizes ? node.output() : node.input(0))->dtype();
  const DType numbers = (quantizes ? node.input(0) : node.output())->dtype();
  if (!ops::is_byte_integer(codes) || numbers != DType::kFloat32 || node.flag("block_size") ||
      node.input(1)->dtype() != DType::kFloat32 || (quantizes && node.flag("precision"))) {
    return {};
  }
  const double scale = node.input(1)->scalar().value_or(0);
  const std::optional<double> zero = node.input(2) != nullptr ? node.input(2)->scalar() : 0.0;
  if (!zero || !(scale > 1e-30 && scale < 1e30)) return {};
  return {static_cast<float>(scale), static_cast<float>(*zero), codes == DType::kInt8};
}

std::optional<Codes> as_dequantized(const Value& value) {
  const Node* node = value.produced_by("DequantizeLinear");
  const simd::ByteCoding coding = node != nullptr ? constant_coding(*node) : simd::ByteCoding();
  return coding ? std::optional(Codes{node->input(0), coding}) : std::nullopt;
}

void define_integer_ops(OpRegistry& ops) {
  for (const auto& [name, kin] : {std::pair{kIntegerLinear, kLinear}, {kIntegerConv, kConv}}) {
    OpDef op = ops.get(kin);
    op.name = name;
    op.signature = "X:int, int, float32?, *?, X?, int?, int32?, float32?, float32? -> *";
    op.attributes.insert(op.attributes.end(), {"weight_dtype",
                                               "pairing",
                                               "rounding",
                                               "residual_coding",
                                               "result_coding",
                                               {"residual_fits", 0}});
    op.types = [](Inference& c) {
      c.out().type.dtype =
          c.has(kScalesInput) ? dtype_of_codes(coding_of(c.node, "result_coding")) : DType::kInt32;
    };
    op.shapes = [product_shapes = op.shapes](Inference& c) {
      product_shapes(c);
      check_parameters(c);
    };
    ops.add(std::move(op));
  }
}

}  // namespace onward::cpu
