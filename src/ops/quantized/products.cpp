// Matrix products and convolutions of codes.

#include "ops/convolution/convolution.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"
#include "ops/quantized/quantization.h"

namespace onward::ops {
namespace {

void byte_operands(Inference& c) {
  for (const size_t i : {0, 1}) {
    require(is_byte_integer(c.dtype(i)), "expected input {} to be int8 or uint8, got {}", i,
            c.dtype(i));
  }
}

/// Operand `i` has one zero point, or one for each of its rows (A) or columns (B).
void check_zero_points(const Inference& c, size_t i) {
  const size_t zero = i + 2;
  if (!c.has(zero)) return;
  const char* role = i == 0 ? "A's zero point" : "B's zero point";
  Dims shape = c.shape(i);
  const size_t rank = shape.size();
  if (rank == 1) return require_one_or_each(c, zero, 1, role);
  if (c.rank(zero) <= 1) return require_one_or_each(c, zero, shape[rank - 2 + i], role);
  shape[rank - 1 - i] = 1;
  require_broadcasts_to(c, zero, shape, role);
}

void matmul_integer_shapes(Inference& c) {
  c.set_shape(matmul_shape(c.shape(0), c.shape(1)));
  check_zero_points(c, 0);
  check_zero_points(c, 1);
}

/// The arguments are places among the inputs.
void coded_conv_shapes(Inference& c, size_t weights, size_t input_zero, size_t weight_zero) {
  const Dims input = c.in(0).shape ? c.shape(0) : unknown_dims(c.rank(weights));
  c.set_shape(convolution_shape(c.node, input, c.shape(weights)));
  require_one_or_each(c, input_zero, 1, "the input's zero point");
  require_one_or_each(c, weight_zero, c.shape(weights)[0], "the weights' zero point");
}

void conv_integer_shapes(Inference& c) {
  if (c.in(1).shape) coded_conv_shapes(c, 1, 2, 3);
}

void qlinear_conv_shapes(Inference& c) {
  if (!c.in(3).shape) return;
  coded_conv_shapes(c, 3, 2, 5);
  const Dim filters = c.shape(3)[0];
  require_one_or_each(c, 1, 1, "the input's scale");
  require_one_or_each(c, 4, filters, "the weights' scale");
  require_one_or_each(c, 6, 1, "the output's scale");
  require_one_or_each(c, 7, 1, "the output's zero point");
  if (c.has(8) && c.in(8).shape) c.require_shape(8, {filters}, "the bias");
}

/// Returns a scale or zero point of a QLinearMatMul node's A (input 0) or B (input 3), in float32
/// and shaped to broadcast over both that operand and the product.
Expr matrix_parameter(Builder& b, const Node& node, size_t i) {
  const Expr parameter = b(node.input(i)).cast(DType::kFloat32);
  const auto is_vector = [&](size_t input) { return node.input(input)->shape().size() == 1; };
  if (has_one_element(*node.input(i)) || is_vector(0) || is_vector(3)) return parameter.reshape({});
  return is_vector(i) && i < 3 ? parameter.unsqueeze({1}) : parameter;
}

Expr product_of_codes(Builder& b, const Node& node) {
  if (is_integer(node.input(0)->dtype()) && is_integer(node.input(3)->dtype())) {
    return b.op("MatMulInteger", {node.input(0), node.input(3), node.input(2), node.input(5)})
        .cast(DType::kFloat32);
  }
  const auto centred = [&](size_t i) {
    return b(node.input(i)).cast(DType::kFloat32) - matrix_parameter(b, node, i + 2);
  };
  const Expr left = centred(0);
  return left.with("MatMul", centred(3));
}

Values qlinear_matmul(Builder& b, const Node& node) {
  const Expr product = product_of_codes(b, node);
  const Expr scale = matrix_parameter(b, node, 1) * matrix_parameter(b, node, 4) /
                     b(node.input(6)).cast(DType::kFloat32).reshape({});
  return {rounded_to_codes(product * scale, node.input(7))};
}

Values qlinear_conv(Builder& b, const Node& node) {
  const Expr weights = b(node.input(3));
  Expr sums = b.op("ConvInteger", {node.input(0), weights, node.input(2), node.input(5)},
                   node.attributes());
  const auto per_filter = [&](Expr vector) {
    return per_channel(vector.reshape_to(weights.dim(0)), weights);
  };
  if (node.input(8) != nullptr) sums = sums + per_filter(b(node.input(8)));
  const Expr scale = b(node.input(1)).reshape({}) * b(node.input(4)) / b(node.input(6)).reshape({});
  const Expr factor = has_one_element(*node.input(4))
                          ? scale.reshape({})
                          : per_filter(scale.with("Expand", weights.dim(0)));
  return {rounded_to_codes(sums.cast(DType::kFloat32) * factor, node.input(7))};
}

}  // namespace

Expr convolve_codes_as(DType dtype, Builder& b, const Node& node) {
  const Expr x = dequantized(b(node.input(0)), b.scalar(DType::kFloat32, 1), node.input(2));
  Expr weights = b(node.input(1)).cast(dtype);
  if (node.input(3) != nullptr) {
    const Expr zero = b(node.input(3)).cast(dtype).with("Expand", weights.dim(0));
    weights = weights - zero.reshape_to(b.concat({weights.dim(0), ones_for_axes(weights, 1)}));
  }
  return b.op("Conv", {x.cast(dtype), weights}, node.attributes());
}

void define_quantized_products(OpRegistry& ops) {
  const char* integer_product = "A:int, B:int, A?, B? -> int32";
  ops.add({.name = "MatMulInteger",
           .since = 10,
           .signature = integer_product,
           .types = byte_operands,
           .shapes = matmul_integer_shapes,
           .flops = ops.get("MatMul").flops});
  ops.add({.name = "ConvInteger",
           .since = 10,
           .signature = integer_product,
           .attributes = convolution_attributes(),
           .traits = kAnyRank,
           .types = byte_operands,
           .shapes = conv_integer_shapes,
           .decompose = [](Builder& b, const Node& node) -> Values {
             return {convolve_codes_as(DType::kFloat64, b, node).cast(DType::kInt32)};
           }});
  add_macro(ops, "QLinearMatMul", "A:number, S:float, A, B:number, S, B, S, Y:number -> Y", {},
            qlinear_matmul);
  // It is no macro, so that saved files keep it: onnxruntime's ConvInteger has one zero point only.
  ops.add({.name = "QLinearConv",
           .since = 10,
           .signature = "X:int, float32, X, W:int, float32, W, float32, Y:int, int32? -> Y",
           .attributes = convolution_attributes(),
           .traits = kAnyRank,
           .shapes = qlinear_conv_shapes,
           .decompose = qlinear_conv});
}

}  // namespace onward::ops
