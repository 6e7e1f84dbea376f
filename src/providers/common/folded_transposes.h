// Folding a Transpose into a product or an attention, whose kernel then follows strides instead.
//
// A private operator that can do this has an attribute for each Transpose that it has absorbed.
#pragma once

#include <array>

#include "graph/inference.h"
#include "passes/queries.h"
#include "passes/rewrite.h"

namespace onward {

/// These attributes hold the permutations of the first three inputs, and of the result.
constexpr std::array<const char*, 4> kPermutations = {"perm0", "perm1", "perm2", "perm_result"};
constexpr size_t kResultPermutation = 3;

/// Returns the permutation at index `i` of `kPermutations`, or the identity if the node has none.
Ints folded_permutation(const Node& node, size_t i, int64_t rank);

/// Returns the shape of input `i` after the Transpose that the node has absorbed.
Dims folded_shape(const Inference& c, size_t i);
/// Counts the operations of a matrix product whose operands may be transposed.
double folded_product_flops(const Inference& c);

/// Says whether a kernel can follow a permutation.
using CanFollow = bool (*)(const Ints& permutation);

/// If input `i` is a Transpose on the node's own provider, returns what that reads, and the whole
/// permutation with which the node would read it.
std::optional<Transposed> foldable_transpose(const Node& node, size_t i, CanFollow can_follow);

/// Makes the node an `op` that reads its first `count` inputs from before their Transposes.
Replacement fold_input_transposes(Builder& b, const Node& node, const char* op, size_t count,
                                  CanFollow can_follow);

/// Makes `transpose` and the node before it into one `op`. The caller has checked that `op` can
/// stand for that node, and that nothing else needs its result.
Replacement fold_result_transpose(Builder& b, const Node& transpose, const char* op,
                                  CanFollow can_follow);

/// Makes a kAttentionGradient of three outputs an `op` that has all four permutations. The last is
/// dy's. Each gradient is laid out like what its input is a Transpose of, so the Transposes after
/// it cancel.
Replacement fold_attention_gradient(Builder& b, const Node& node, const char* op);
/// This is the shape function of such an operator, given the shape of the attention's result.
void set_attention_gradient_shapes(Inference& c, const Dims& y);

}  // namespace onward
