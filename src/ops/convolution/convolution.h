// What the convolutions share.
#pragma once

#include "graph/graph.h"

namespace onward::ops {

/// Returns the attributes of Conv, followed by `extra`.
Attributes convolution_attributes(const Attributes& extra = {});

/// Returns the attribute `name`, having checked that it divides the channels into groups.
int64_t groups_of(const Node& node, std::string_view name, const Dim& channels);

/// Checks a convolution's weights against its 'kernel_shape', and against the limits.
void check_weights(const Node& node, const Dims& weights);

/// The shape of a Conv node's result, channels first. Throws if there is none.
Dims convolution_shape(const Node& node, const Dims& input, const Dims& weights);

}  // namespace onward::ops
