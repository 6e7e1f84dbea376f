// The private operator that computes a FusedChain of its inputs.
#pragma once

#include "graph/graph.h"
#include "providers/cpu/compute/elementwise/fused_chain.h"

namespace onward::cpu {

constexpr const char* kFusedChain = "onward.cpu.FusedChain";

void define_fused_chain(OpRegistry& ops);

Attributes fused_chain_attributes(const std::vector<Term>& terms);
std::vector<Term> terms_of(const Node& fused_chain);

}  // namespace onward::cpu
