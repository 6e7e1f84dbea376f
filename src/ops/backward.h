// Private operators that gradients are built from, where ordinary ones would be slow. All are
// composites, so a provider needs no kernel for them, and they can be saved as standard ONNX.
#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// (x, shape): undoes a broadcast from that shape by summing. For when the axes are not yet known.
constexpr const char* kSumToShape = "onward.SumToShape";

/// Gelu's derivative. It has the same attribute.
constexpr const char* kGeluSlope = "onward.GeluSlope";

// These two reduce all axes but 'axis', to vectors.

/// x -> (mean, variance)
constexpr const char* kChannelMoments = "onward.ChannelMoments";
/// (dy, x, mean) -> (the sum of dy, that of dy * (x - mean))
constexpr const char* kChannelSums = "onward.ChannelSums";

/// (dy, x, scale) -> (dx, dscale, dbias), for LayerNormalization or, without 'centres',
/// RMSNormalization. The scale has the shape of the last axes of x, which are those normalized.
constexpr const char* kNormGradient = "onward.NormGradient";

/// (dy, x, the shape of w) -> dw, with the attributes of the Conv.
constexpr const char* kConvWeightGradient = "onward.ConvWeightGradient";

/// (dy, x, y) -> dx, with the attributes of the MaxPool. The first of equal maxima gets all.
constexpr const char* kMaxPoolGradient = "onward.MaxPoolGradient";

/// The node's attributes of these names.
Attributes attributes_named(const Node& node, std::initializer_list<std::string_view> names);

/// A list attribute of a convolution or pool, with ones if it is absent.
Ints steps_of(const Node& node, std::string_view attribute, int64_t axes);

/// Pad's input for making an image exactly as large as its windows reach; it may crop. The three
/// are vectors of spatial sizes. For a ConvTranspose, `image` is the result's and `windows` x's.
Expr pads_to_fit(const Node& node, int64_t axes, Expr image, Expr windows, Expr kernel);

}  // namespace onward::ops
