#pragma once

#include "graph/graph.h"

namespace onward::ops {

/// Those of Conv.
Attributes convolution_attributes();

/// Checks a convolution's weights against its 'kernel_shape', and against the limits.
void check_weights(const Node& node, const Dims& weights);

/// The shape of a Conv node's result, channels first. Throws if there is none.
Dims convolution_shape(const Node& node, const Dims& input, const Dims& weights);

/// The shape of a MaxPool or AveragePool node's result, channels first.
Dims pool_shape(const Node& node, const Dims& input);

}  // namespace onward::ops
