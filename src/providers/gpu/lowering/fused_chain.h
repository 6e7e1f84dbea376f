// Elementwise nodes, as statements of a kernel.
#pragma once

#include "passes/chains.h"

namespace onward::gpu {

/// A kernel's arguments have room for this many.
constexpr size_t kMaxChainInputs = 8;

/// Its statements read the variables v0, v1 and so on, and set `result`. Floats of 16 bits stay in
/// float32 from one to the next, unless a Cast rounds them.
struct FusedChain {
  std::string statements;
  /// Says whether it calls FAIL, for an integer that is divided by zero.
  bool may_fail = false;
};

/// Returns whether the node can be part of a fused chain, given that kernels can compute with its
/// types.
bool is_expressible(const Node& node);

/// A composite is expressed by its decomposition, for which it needs `ops`.
FusedChain fused_chain_of(const Chain& chain, const std::shared_ptr<const OpRegistry>& ops);

/// Returns the statements of kAdamUpdate. They also read the array `x4`, and set `result1` and
/// `result2`.
std::string adam_statements();

/// Returns what the statements need before the kernel.
std::string_view fused_chain_helpers();

}  // namespace onward::gpu
