// Questions that rules ask of a graph. Each answers yes only for what is proven.
#pragma once

#include <optional>
#include <unordered_set>

#include "graph/graph.h"

namespace onward {

bool have_same_shape(const Value& a, const Value& b);

/// Unlike the other queries, this is a guess. It holds if the values have one rank, and their known
/// sizes of 1 lie on the same axes.
bool is_likely_same_shape(const Value& a, const Value& b);

/// Returns whether broadcasting `small` with `large` gives the shape of `large`.
bool broadcasts_into(const Value& small, const Value& large);

/// Returns whether the value is a constant whose every element is `number`.
bool is_filled_with(const Value& value, double number);

/// Returns whether a constant has neither an infinity nor a NaN.
bool is_finite(const Value& constant);

/// Returns whether `operand` is a constant that, broadcast into `x`, varies along `axis` at most.
bool is_constant_along(const Value& operand, const Value& x, int64_t axis);

/// Returns whether no more than one node's input reads the value's contents. Reading its shape does
/// not count.
bool has_one_reader(const Value& value);

/// Returns whether the value has a type that fused kernels serve. In float64, a composite would
/// only be taken apart again, with its constants rounded to float32 attributes.
bool is_fusable_float(const Value& value);

struct Transposed {
  Value* source;
  Ints permutation;
};
std::optional<Transposed> as_transpose(const Value& value);
/// Sees one Transpose where leading axes are merged, the others transposed, and the leading ones
/// split again. It gives the value's elements in order, but the caller must compare the shapes.
std::optional<Transposed> as_transpose_between_views(const Value& value);

/// Returns the values that follow from the contents of these.
std::unordered_set<const Value*> dependents(const Graph& graph, const Values& sources);

/// Returns whether the node's operator is among `ops`.
bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops);

}  // namespace onward
