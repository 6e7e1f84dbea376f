// Questions that rules ask of a graph. Each answers yes only for what is proven.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace onward {

bool have_same_shape(const Value& a, const Value& b);

/// A guess, unlike the others: they have one rank, and known ones in the same places.
bool is_likely_same_shape(const Value& a, const Value& b);

/// Whether broadcasting `small` with `large` gives the shape of `large`.
bool broadcasts_into(const Value& small, const Value& large);

/// Whether it is a constant whose every element is `number`.
bool is_filled_with(const Value& value, double number);

/// Whether `operand` is a constant that, broadcast into `x`, varies along `axis` at most.
bool is_constant_along(const Value& operand, const Value& x, int64_t axis);

/// Whether no more than one node's input reads its contents. Reading its shape does not count.
bool has_one_reader(const Value& value);

/// Whether it has a type that fused kernels serve. In float64, a composite would only be taken
/// apart again, with its constants rounded to float32 attributes.
bool is_fusable_float(const Value& value);

struct Transposed {
  Value* source;
  Ints permutation;
};
std::optional<Transposed> as_transpose(const Value& value);

}  // namespace onward
