// What ConvTranspose's definition shares with its kernels.
#pragma once

#include "ops/geometry.h"

namespace onward::ops {

/// The second half of ConvTranspose, with channels last: (patches, shape of the weights, bias?).
/// Each pixel of `patches` holds [group, tap, filter], and is added into its window of the result.
constexpr const char* kConvTransposeCol2Im = "onward.ConvTransposeCol2Im";

/// Returns the shape of a ConvTranspose's result, and checks the node.
Dims transposed_shape(const Node& node, const Dims& input, const Dims& weights);

/// Returns the window of the convolution that a ConvTranspose is the transpose of. So each axis'
/// `input` is the size of the ConvTranspose's result.
Window transposed_window(const Node& node, const Shape& input, const Shape& kernel);

}  // namespace onward::ops
