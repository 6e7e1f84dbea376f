// Pieces that decompositions share. Unless they say so, they work whether or not ranks are known.
#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// Casts to float32, unless `x` is float64. Statistics are never kept in less.
Expr widened(Expr x);

/// Returns the same value, known from now on to have this rank. Any other rank is an error.
Expr with_rank(Expr x, int64_t rank);

/// Returns 0, 1, ..., `count` - 1, where `count` has one element.
Expr positions(Expr count);

/// Returns a shape that has a 1 for each axis of `x` from `axis` on.
Expr ones_for_axes(Expr x, int64_t axis);

/// Returns a tensor filled with `number`, whose dimensions are the vectors in `shape`, joined.
Expr filled(Builder& b, DType dtype, double number, const Values& shape);

/// Reshapes a vector that has one number for each channel of `x`, so that it broadcasts along axis
/// 1.
Expr per_channel(Expr vector, Expr x);

/// Applies a reduction to `axis` and all after it, keeping them.
Expr reduce_from_axis(Expr x, std::string_view op, int64_t axis);

/// Returns `x` at `indices` along `axis`.
Expr gather(Expr x, Value* indices, int64_t axis = 0);

/// Returns zeros of `shape`, with each of `values` added at its index among all the elements.
Expr scatter_sum(Expr values, Expr indices, Expr shape);

/// Returns `x` from `begin` to `end` along `axis`. Each bound is a vector of one element.
Expr slice_between(Expr x, int64_t axis, Value* begin, Value* end);

/// Builds a Loop of `trips` trips. The body reads nothing but its arguments: the trip's number, the
/// carried values and `captures`. It returns the new carried values, and then any to be stacked, as
/// does the Loop.
using LoopBody =
    std::function<Values(Builder&, Expr trip, const Values& carried, const Values& captures)>;
Values build_loop(Builder& b, Value* trips, const Values& carried, const Values& captures,
                  const LoopBody& body);

/// Returns `x` plus `optional`, or `x` itself if that is null.
Expr plus(Expr x, Value* optional);

/// Returns those of the node's attributes that have these names.
Attributes attributes_named(const Node& node, std::initializer_list<std::string_view> names);

}  // namespace onward::ops
