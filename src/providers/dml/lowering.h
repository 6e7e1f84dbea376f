// Rewrites that bring a graph closer to DirectML's operators.
#pragma once

#include "runtime/provider.h"

namespace onward::dml {

// Each of these may end in an activation, as operators/activations.h says.

/// MatMul of two inputs that are transposed by 'perm0' and 'perm1', plus a third.
constexpr const char* kFusedProduct = "onward.DmlProduct";
constexpr const char* kFusedConv = "onward.DmlConv";
constexpr const char* kFusedAdd = "onward.DmlAdd";

/// Empty if the input is taken as it is.
Ints operand_permutation(const Node& product, size_t i);

void define_private_ops(OpRegistry& ops);
void lower_graph(Graph& graph, const Lowering& lowering);

}  // namespace onward::dml
