// Between real numbers and their codes.

#include "ops/quantized/quantization.h"

#include <algorithm>

#include "ops/families.h"
#include "ops/training/training.h"

namespace onward::ops {
namespace {

bool may_be_single(const Dims& shape) { return shape.size() <= 1 && !differ(product(shape), 1); }

bool is_code(DType dtype) {
  if (is_float(dtype)) return info(dtype).bits <= 8 && dtype != DType::kFloat8E8M0;
  return is_integer(dtype) && info(dtype).bits <= 16;
}

bool is_real(DType dtype) { return is_float(dtype) && info(dtype).bits >= 16; }

DType named_or(const Node& node, std::string_view attribute, DType otherwise) {
  return node.integer(attribute) != 0 ? node.dtype(attribute) : otherwise;
}

void quantize_types(Inference& c) {
  const DType dtype = named_or(c.node, "output_dtype", c.has(2) ? c.dtype(2) : DType::kUInt8);
  require(is_code(dtype),
          "expected integer codes of up to 16 bits or float ones of up to 8, got {}", dtype);
  if (c.has(2)) {
    require(c.dtype(2) == dtype, "'output_dtype' is {}, but the zero point is {}", dtype,
            c.dtype(2));
  }
  const DType precision = named_or(c.node, "precision", DType::kFloat32);
  require(is_real(precision), "expected 'precision' to be a float of 16 bits or more, got {}",
          precision);
  c.out().type.dtype = dtype;
}

void dequantize_types(Inference& c) {
  require(is_code(c.dtype(0)) || c.dtype(0) == DType::kInt32, "expected quantized codes, got {}",
          c.dtype(0));
  const DType dtype = named_or(c.node, "output_dtype", c.dtype(1));
  require(is_real(dtype), "expected 'output_dtype' to be a float of 16 bits or more, got {}",
          dtype);
  c.out().type.dtype = dtype;
}

void check_scale(const Inference& c) {
  const int64_t block = c.node.integer("block_size");
  require(block >= 0, "expected 'block_size' not to be negative, got {}", block);
  if (may_be_single(c.shape(1))) return;
  Dims shape = c.shape(0);
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  if (block == 0) return c.require_shape(1, {shape[axis]}, "the scale");
  if (const Dim length = shape[axis]; length.is_constant()) {
    shape[axis] = length.value() / block + (length.value() % block != 0 ? 1 : 0);
  } else {
    shape[axis] = Dim::unknown();
  }
  c.require_shape(1, shape, "the scale");
}

void linear_shapes(Inference& c) {
  if (!c.in(0).shape) return;
  same_shape(c);
  if (!c.in(1).shape) return;
  check_scale(c);
  if (c.has(2) && c.in(2).shape && !(may_be_single(c.shape(1)) && may_be_single(c.shape(2)))) {
    c.require_shape(2, c.shape(1), "the zero point");
  }
}

/// Counting as composites keeps their 8-bit floats, which are codes, from being widened.
Values nothing_simpler(Builder&, const Node&) { return {}; }

Value* single(Builder& b, Value* parameter) {
  return parameter == nullptr || parameter->rank() == 0 ? parameter : b(parameter).reshape({});
}

/// Rounds as quantization would. Within the codes' range the gradient passes straight through.
Values fake_quant(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr scale = b.op(kStopGradient, {node.input(1)});
  const Expr zero = b.op(kStopGradient, {node.input(2)});
  const Expr fixed = x.then(kStopGradient);
  const Expr code = (fixed / scale).then("Round") + zero;
  const auto bound = [&](const char* name) {
    return x.like(static_cast<double>(node.integer(name)));
  };
  const Expr kept = b.op("Clip", {code, bound("quant_min"), bound("quant_max")});
  const Expr is_within = kept.with("Equal", code);
  return {(kept - zero) * scale + b.where(is_within, x - fixed, x.like(0)), is_within};
}

}  // namespace

void require_one_or_each(const Inference& c, size_t i, const Dim& count, std::string_view role) {
  if (c.has(i) && c.in(i).shape && !may_be_single(c.shape(i))) c.require_shape(i, {count}, role);
}

Expr dequantized(Expr codes, Value* scale, Value* zero) {
  Builder& b = codes.builder();
  require(scale != nullptr, "expected a scale for '{}', got none", codes->name);
  return b.op("DequantizeLinear", {codes, single(b, scale), single(b, zero)});
}

Expr quantized(Expr x, Value* scale, Value* zero, DType dtype) {
  Builder& b = x.builder();
  return b.op("QuantizeLinear",
              {x, single(b, scale), zero != nullptr ? single(b, zero) : b.scalar(dtype, 0)});
}

Expr rounded_to_codes(Expr x, Value* zero) { return quantized(x, x.like(1), zero, DType::kUInt8); }

void define_quantization(OpRegistry& ops) {
  ops.add(
      {.name = "QuantizeLinear",
       .since = 13,
       .signature = "number, number, number? -> *",
       .attributes =
           {{"axis", 1}, {"block_size", 0}, {"output_dtype", 0}, {"precision", 0}, {"saturate", 1}},
       .traits = kAnyRank,
       .types = quantize_types,
       .shapes = linear_shapes,
       .decompose = nothing_simpler});
  ops.add({.name = "DequantizeLinear",
           .since = 13,
           .signature = "T:number, float, T? -> *",
           .attributes = {{"axis", 1}, {"block_size", 0}, {"output_dtype", 0}},
           .traits = kAnyRank,
           .types = dequantize_types,
           .shapes = linear_shapes,
           .decompose = nothing_simpler});
  ops.add({.name = "DynamicQuantizeLinear",
           .since = 11,
           .signature = "float32 -> uint8, float32, uint8",
           .traits = kAnyRank,
           .shapes = [](Inference& c) {
             if (c.in(0).shape) same_shape(c);
             c.set_shape({}, 1);
             c.set_shape({}, 2);
           }});
  const auto add_alias = [&](const char* name, const char* signature, const char* op) {
    add_macro(ops, name, signature, {"axis"}, [op](Builder& b, const Node& node) -> Values {
      return {b.op(op, node.inputs(), node.attributes())};
    });
  };
  add_alias("com.microsoft.QuantizeLinear", "T:float, T, int? -> *", "QuantizeLinear");
  add_alias("com.microsoft.DequantizeLinear", "T:int, S:float, T? -> S", "DequantizeLinear");
  add_macro(ops, "com.microsoft.FakeQuant", "T:float, T, T -> T, bool",
            {{"quant_min", 0}, {"quant_max", 255}}, fake_quant);
}

}  // namespace onward::ops
