// Activations that other operators carry within them, and the derivative of Gelu.
#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// Computes the derivative of Gelu, and has the same attribute.
constexpr const char* kGeluSlope = "onward.GeluSlope";

/// Returns the attributes of a FusedConv or FusedGemm node, except those of its activation.
Attributes without_activation(const Node& node);

/// Applies the activation that such a node names, if it names one.
Expr activate(Expr x, const Node& node);

}  // namespace onward::ops
