// The private operators for products of 8-bit codes.
#pragma once

#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {

// Both take (x, weights, bias?, residual?, x's zero point?, the weights' zero points?, offsets?,
// scales?). Their sums are the product of the codes less their zero points, plus the offsets.
// Without scales they give those, in int32. With scales they give activation(sums * scales + bias +
// residual), like their float kin. The last three inputs have one element, or one for each column.
// Weights are packed if `weight_shape` is given, and `weight_dtype` is what they were.

constexpr const char* kIntegerLinear = "onward.cpu.IntegerLinear";
/// With channels last.
constexpr const char* kIntegerConv = "onward.cpu.IntegerConv";

constexpr size_t kInputZeroInput = 4;
constexpr size_t kWeightZeroInput = 5;
constexpr size_t kOffsetsInput = 6;
constexpr size_t kScalesInput = 7;

inline bool is_integer_product(const Node& node) {
  return node.is(kIntegerLinear) || node.is(kIntegerConv);
}

/// The float products must have been defined.
void define_integer_ops(OpRegistry& ops);

}  // namespace onward::cpu
