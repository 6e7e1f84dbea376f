// Pieces that the forms of attention share.
#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// Returns whether an input that may have either form is [batch, length, heads * depth], and not
/// [batch, heads, length, depth]. Only a node that gives the number of heads can take the first.
bool has_merged_heads(const Value& x, bool is_head_count_given);

/// Reshapes [batch, length, heads * depth] to [batch, length, heads, depth].
Expr by_heads(Expr x, int64_t heads);

/// These turn [batch, length, heads * depth] into [batch, heads, length, depth], and back.
Expr split_heads(Expr x, int64_t heads);
Expr merge_heads(Expr x);

/// Repeats each head of `x`, which is on axis 1 of 4, until there are as many as `like` has.
Expr repeat_heads(Expr x, Expr like);

/// Returns 0 where `allowed`, and `fill` elsewhere.
Expr mask_to_bias(Expr allowed, DType dtype, double fill);

/// Returns the sum of two biases, either of which may be null.
Value* add_biases(Builder& b, Value* first, Value* second);

/// Replaces NaN by zero, which gives the weights of a query that sees no key.
Expr nan_to_zero(Expr weights);

/// Returns how far each query is after each key, as [queries, keys], if the first query is at
/// position 0.
Expr key_distances(Expr q, Expr k);

/// Returns `q`, and the factor for its scores: `scale`, or if that is 0, one over the root of the
/// depth. Where the depth is not known yet, `q` is scaled instead.
std::pair<Expr, double> scaled_queries(Expr q, double scale);

}  // namespace onward::ops
