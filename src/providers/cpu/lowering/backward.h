// The CPU's forms of the operators in ops/backward.h.
#pragma once

#include "runtime/provider.h"

namespace onward::cpu {

/// Computes transpose(a) @ b for matrices.
constexpr const char* kTransposedProduct = "onward.cpu.TransposedProduct";

// Their images have the channels last.
constexpr const char* kConvWeightGradient = "onward.cpu.ConvWeightGradient";
constexpr const char* kMaxPoolGradient = "onward.cpu.MaxPoolGradient";

void define_backward_ops(OpRegistry& ops);

/// Returns whether `backward_rules` will replace the node.
bool is_lowered_backward(const Node& node);
Rules backward_rules(bool in_bf16, bool allows_winograd);

}  // namespace onward::cpu
