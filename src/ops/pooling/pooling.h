// What the pools' definitions share with their kernels and gradients.
#pragma once

#include "graph/graph.h"

namespace onward::ops {

/// The shape of a MaxPool or AveragePool node's result, channels first.
Dims pool_shape(const Node& node, const Dims& input);

/// Takes dy, x and y, and gives dx. It has the attributes of the MaxPool. The first of equal maxima
/// gets the whole gradient.
constexpr const char* kMaxPoolGradient = "onward.MaxPoolGradient";

}  // namespace onward::ops
