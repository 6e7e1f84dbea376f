// The GPU's private operators, and the rewrites that lead to them.
#pragma once

#include "runtime/provider.h"

namespace onward::gpu {

/// Runs elementwise nodes as one. It has a FusedChain's 'statements' and 'may_fail', and a result
/// of type 'to'.
constexpr const char* kFusedChain = "onward.gpu.FusedChain";

/// Computes MatMul, and may have absorbed a Transpose of each operand's last two axes, as
/// common/folded_transposes.h describes. With 'bf16', float32 operands may be rounded.
constexpr const char* kProduct = "onward.gpu.Product";

/// Computes ScaledAttention, and may have absorbed Transposes of Q, K, V and its result.
constexpr const char* kAttention = "onward.gpu.Attention";

void define_private_ops(OpRegistry& ops);

/// Afterwards no MatMul is left, and no Conv has a bias.
void lower_graph(Graph& graph, const Lowering& lowering);

}  // namespace onward::gpu
