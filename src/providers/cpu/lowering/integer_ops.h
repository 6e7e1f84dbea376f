// The private operators for products of 8-bit codes.
#pragma once

#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {

// Both take (x, weights, bias?, residual?, x's zero point?, the weights' zero points?, offsets?,
// scales?, factors?). Their sums are the product of the codes less their zero points, plus the
// offsets. Without scales they give those, in int32. With scales they give activation(sums * scales
// + bias + residual), like their float kin. The weights' zero points, the offsets and the scales
// have one element, or one for each column. Weights are packed if `weight_shape` is given, and
// `weight_dtype` is what they were. With a `winograd_tile` they are packed for IntegerWinograd,
// less their zero points.
//
// With scales, the attributes `rounding`, `residual_coding` and `result_coding` may give the steps
// of a `simd::Requantization`. A residual must then have the product's shape, as `residual_fits`
// says. The factors, one for each column, apply between an activation that is no clamp and the
// result's coding.

constexpr const char* kIntegerLinear = "onward.cpu.IntegerLinear";
/// This one has its channels last.
constexpr const char* kIntegerConv = "onward.cpu.IntegerConv";

constexpr size_t kInputZeroInput = 4;
constexpr size_t kWeightZeroInput = 5;
constexpr size_t kOffsetsInput = 6;
constexpr size_t kScalesInput = 7;
constexpr size_t kFactorsInput = 8;

inline bool is_integer_product(const Node& node) {
  return node.is(kIntegerLinear) || node.is(kIntegerConv);
}

/// Returns whether an integer product has a residual, an activation or a rounding.
bool has_post_ops(const Node& product);

/// Reads a coding from a node's attribute, which may be absent.
simd::ByteCoding coding_of(const Node& node, std::string_view attribute);
Attribute coding_attribute(const char* name, const simd::ByteCoding& coding);
/// Returns the type of the codes, or float32 for an absent coding.
DType dtype_of_codes(const simd::ByteCoding& coding);

/// Returns the coding of a QuantizeLinear or DequantizeLinear node between float32 and bytes, with
/// one constant scale that is positive and of an ordinary size. The coding is absent for any other
/// node.
simd::ByteCoding constant_coding(const Node& node);

struct Codes {
  Value* source;
  simd::ByteCoding coding;
};
/// Returns what `value` is dequantized from, if such a node makes it.
std::optional<Codes> as_dequantized(const Value& value);

/// The float products must have been defined.
void define_integer_ops(OpRegistry& ops);

}  // namespace onward::cpu
