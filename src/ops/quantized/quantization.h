// What the quantized operators' definitions share with each other and with their kernels.
#pragma once

#include "graph/builder.h"
#include "graph/inference.h"

namespace onward::ops {

inline bool is_byte_integer(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

/// Returns whether the value is proven to have one element.
inline bool has_one_element(const Value& value) {
  const auto shape = value.facts.static_shape();
  return shape && product(*shape) == 1;
}

/// Throws unless input `i`, if there is one, is a scalar or a vector with one element or `count`.
void require_one_or_each(const Inference& c, size_t i, const Dim& count, std::string_view role);

// These are building blocks for decompositions. A zero point may be null.

/// Returns `codes` in float32, given one scale and one zero point.
Expr dequantized(Expr codes, Value* scale, Value* zero);
/// Returns the codes for `x`. `dtype` is their type, should there be no zero point.
Expr quantized(Expr x, Value* scale, Value* zero, DType dtype);
/// Returns the nearest codes to `x`, which is already in units of their scale.
Expr rounded_to_codes(Expr x, Value* zero);

/// Returns (x - x_zero) * (w - w_zero) for a ConvInteger node, by a Conv that gives the float type
/// `dtype`.
Expr convolve_codes_as(DType dtype, Builder& b, const Node& node);

}  // namespace onward::ops
