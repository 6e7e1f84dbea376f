// The activations that DirectML has, each of which it can also fuse.
#pragma once

#include "providers/dml/kernels/table.h"

namespace onward::dml {

/// Returns whether DirectML can apply this node's function.
bool is_activation(const Node& node);

/// Returns a private operator's attributes "activation" and "activation_numbers" for this
/// activation.
Attributes activation_attributes(const Node& activation);
/// Applies what those say, with the standard's operators.
Value* apply_activation(Builder& b, const Node& fused, Value* x);
/// Adds the activation that those attributes name to the description. Returns null if they name
/// none.
const OperatorDesc* fused_activation(Task& task);

}  // namespace onward::dml
