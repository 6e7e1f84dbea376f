#pragma once

#include "graph/graph.h"

namespace onward::ops {

/// Those of Conv.
Attributes convolution_attributes();

/// The shape of a Conv node's result, channels first. Throws if there is none.
Dims convolution_shape(const Node& node, const Dims& input, const Dims& weights);

/// The shape of a MaxPool or AveragePool node's result, channels first.
Dims pool_shape(const Node& node, const Dims& input);

}  // namespace onward::ops
