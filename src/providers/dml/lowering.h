// Rewrites that bring a graph closer to DirectML's operators.
#pragma once

#include "runtime/provider.h"

namespace onward::dml {

void define_private_ops(OpRegistry& ops);
void lower_graph(Graph& graph, const Lowering& lowering);

}  // namespace onward::dml
