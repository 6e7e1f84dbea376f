// The private operator that computes a Formula of its inputs.
#pragma once

#include "graph/graph.h"
#include "providers/cpu/compute/elementwise/fused_chain.h"

namespace onward::cpu {

constexpr const char* kFormula = "onward.cpu.Formula";

void define_formula(OpRegistry& ops);

Attributes formula_attributes(const std::vector<Term>& terms);
std::vector<Term> terms_of(const Node& formula);

}  // namespace onward::cpu
