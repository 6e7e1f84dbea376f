// Keeping an export's 16-bit weights in 16 bits, where it multiplies them in float32.
#pragma once

#include "graph/graph.h"

namespace onward::generation {

/// Replaces each product or lookup whose weights are cast to float32 by an operator that the CPU
/// packs straight from the file. It must come before constant folding, which would widen them.
void keep_weights_as_stored(Graph& graph);

}  // namespace onward::generation
