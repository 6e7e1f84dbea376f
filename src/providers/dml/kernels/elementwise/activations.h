// The activations that DirectML has, each of which it can also fuse.
#pragma once

#include "providers/dml/kernels/table.h"

namespace onward::dml {

/// Whether DirectML can apply this node's function.
bool is_activation(const Node& node);

/// For a private operator's "activation" and "activation_numbers".
Attributes activation_attributes(const Node& activation);
/// Applies what those say, with the standard's operators.
Value* apply_activation(Builder& b, const Node& fused, Value* x);
/// Adds what those say to the description. Null if they say nothing.
const OperatorDesc* fused_activation(Task& task);

}  // namespace onward::dml
