// The GPU's private operators, and the rewrites that lead to them.
#pragma once

#include "runtime/provider.h"

namespace onward::gpu {

/// Runs elementwise nodes as one. It has a FusedChain's 'statements' and 'may_fail', and a result
/// of type 'to'.
constexpr const char* kFusedChain = "onward.gpu.FusedChain";

/// Computes MatMul, whose operands have their last two axes swapped if 'transA' or 'transB'. With
/// 'bf16', float32 operands may be rounded.
constexpr const char* kProduct = "onward.gpu.Product";

/// Computes ScaledAttention, with a Transpose by 'perm0' to 'perm2' before Q, K and V, and one by
/// 'perm3' after it.
constexpr const char* kAttention = "onward.gpu.Attention";
/// Returns one of those four permutations. ScaledAttention itself has none.
Ints attention_permutation(const Node& node, size_t i);

void define_private_ops(OpRegistry& ops);

/// Afterwards no MatMul is left, and no Conv has a bias.
void lower_graph(Graph& graph, const Lowering& lowering);

}  // namespace onward::gpu
