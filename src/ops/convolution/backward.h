// The private operator for the gradient of a convolution's weights, and the padding that gradients
// need.
#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// Takes dy, x and the shape of w, and gives dw. It has the attributes of the Conv.
constexpr const char* kConvWeightGradient = "onward.ConvWeightGradient";

/// Returns Pad's input for making an image exactly as large as its windows reach; it may crop. The
/// three are vectors of spatial sizes. For a ConvTranspose, `image` is the result's and `windows`
/// x's.
Expr pads_to_fit(const Node& node, int64_t axes, Expr image, Expr windows, Expr kernel);

}  // namespace onward::ops
