// The private operator for a depthwise convolution and its neighbours.
#pragma once

#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {

/// Takes (x, weights, bias?, residual?, expansion?, its bias?, projection?, its bias?), channels
/// last. In turn it does these, of which only the second is always there:
///
/// 1. A pointwise convolution and `expansion_activation`, or else decoding by `input_coding`.
/// 2. The depthwise convolution and `depthwise_activation`.
/// 3. A pointwise convolution to `filters` channels, with the residual and `activation`, or else
///    encoding by `result_coding`.
constexpr const char* kSeparable = "onward.cpu.Separable";
constexpr size_t kExpansionInput = 4;
constexpr size_t kProjectionInput = 6;

/// Conv must have been defined.
void define_separable(OpRegistry& ops);

}  // namespace onward::cpu
