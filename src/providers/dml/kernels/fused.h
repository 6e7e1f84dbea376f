// The private operators that lowering makes.
#pragma once

#include "base/format.h"
#include "graph/graph.h"

namespace onward::dml {

// Each of these may end in an activation, as activations.h says.

/// Computes MatMul of two inputs that are transposed by 'perm0' and 'perm1', plus a third.
constexpr const char* kFusedProduct = "onward.DmlProduct";
constexpr const char* kFusedConv = "onward.DmlConv";
constexpr const char* kFusedAdd = "onward.DmlAdd";

inline std::string permutation_name(size_t i) { return text("perm{}", i); }

/// Returns the permutation of input `i`, which is empty if the input is taken as it is.
inline Ints operand_permutation(const Node& product, size_t i) {
  return i < 2 && product.has(permutation_name(i)) ? product.ints(permutation_name(i)) : Ints();
}

}  // namespace onward::dml
