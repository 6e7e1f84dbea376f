// Keeping an export's 16-bit weights in 16 bits, where it multiplies them in float32.
#pragma once

#include "ops/linear/projection.h"

namespace onward {

/// Returns the constants that a MatMul's float32 right operand is made of, if they are only cast,
/// joined and transposed on the way.
std::optional<ops::Projection> stored_operand(const Node& product);

/// Replaces each product or lookup whose weights are cast to float32 by an operator that the CPU
/// packs straight from the file. It must come before constant folding, which would widen them.
void keep_weights_as_stored(Graph& graph);

}  // namespace onward
