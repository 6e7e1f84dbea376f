// Each rule turns op(to_channels_first(x)) into to_channels_first(op(x)).

#include "providers/common/channels_last.h"

#include <algorithm>

#include "ops/convolution/channels_last.h"
#include "ops/geometry.h"
#include "ops/image/images.h"
#include "ops/reduction/reductions.h"
#include "passes/queries.h"

namespace onward {
namespace {

using ops::to_channels_first;
using ops::to_channels_last;

Values restore_layout(Builder& b, const Values& outputs, int64_t rank) {
  Values results;
  for (Value* output : outputs) results.push_back(b(output).transpose(to_channels_first(rank)));
  return results;
}

/// Returns where a channels-first axis goes.
int64_t moved_axis(int64_t axis, int64_t rank) {
  return to_channels_first(rank)[resolve_axis(axis, rank)];
}

Expr moved_axes(Builder& b, Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = moved_axis(axis, rank);
  return b.ints(axes);
}

/// At this rank the Transposes that a rule puts on other operands look just like the one that it
/// moved. It must leave fewer or smaller ones than it found, or it would match its own result.
bool is_own_inverse(int64_t rank) { return rank == 3; }

int64_t long_axes(const Value& x) {
  return std::ranges::count_if(x.shape(), [](const Dim& dim) { return dim != 1; });
}

Replacement through_elementwise(Builder& b, const Node& node) {
  const int64_t rank = node.output()->rank();
  if (!node.op().is(kElementwise) || rank < 3) return {};
  const auto is_moved = [&](const Value* x) {
    return x->rank() == rank && channels_last_source(x);
  };
  if (std::ranges::none_of(node.inputs(), is_moved)) return {};
  // Any other operand has to be transposed instead, which pays only if it is much smaller.
  int64_t most_long_axes = 2;
  if (is_own_inverse(rank)) {
    most_long_axes = 0;
    for (const Value* x : node.inputs()) {
      if (is_moved(x)) most_long_axes = std::max(most_long_axes, long_axes(*x));
    }
    --most_long_axes;
  }
  const auto is_cheap = [&](const Value* x) {
    return is_moved(x) || x->constant() || long_axes(*x) <= most_long_axes;
  };
  if (!std::ranges::all_of(node.inputs(), is_cheap)) return {};
  Values inputs;
  for (Value* x : node.inputs()) {
    const Expr full = x->rank() == 0 ? b(x) : b(x).unsqueeze(iota(0, rank - x->rank()));
    inputs.push_back(x->rank() == 0 ? full : full.transpose(to_channels_last(rank)));
  }
  return restore_layout(b, b.copy(node, inputs).outputs(), rank);
}

/// This rule serves operators that read one tensor, and whose other inputs are parameters.
Replacement through_one_input(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  inputs[0] = channels_last_source(node.input(0));
  if (inputs[0] == nullptr) return {};
  const int64_t rank = node.input(0)->rank();
  Attributes attributes = node.attributes();
  if (node.is("Split")) set_attribute(attributes, {"axis", moved_axis(node.integer("axis"), rank)});
  if (node.is("Slice") || node.is("Pad")) {
    const Value* axes = node.input(3);
    const auto starts = node.input(1)->facts.static_shape();
    if (axes != nullptr ? !axes->constant() : !starts) return {};
    const int64_t count = axes != nullptr || node.is("Pad") ? rank : product(*starts);
    inputs.resize(std::max<size_t>(inputs.size(), 4));
    inputs[3] = moved_axes(b, axes != nullptr ? axes->constant()->to_ints() : iota(0, count), rank);
  }
  return restore_layout(b, b.node(node.op().name, inputs, attributes, node.outputs().size()), rank);
}

/// The roi, scales and sizes stay as they are, and 'axes' says where each entry now applies.
Replacement through_resize(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  inputs[0] = channels_last_source(node.input(0));
  if (inputs[0] == nullptr) return {};
  const int64_t rank = node.input(0)->rank();
  Attributes attributes = node.attributes();
  set_attribute(attributes,
                {"axes", permute(to_channels_first(rank), ops::resize_axes(node, rank))});
  return b.op("Resize", inputs, std::move(attributes)).transpose(to_channels_first(rank));
}

/// A Reshape that turns a sequence of tokens into an image need not move its channels.
Replacement through_unflatten(Builder& b, const Node& node) {
  Value* source = channels_last_source(node.input(0));
  const Value& y = *node.output();
  if (source == nullptr || source->rank() != 3 || y.rank() <= 3 || y.dim(0) != source->dim(0) ||
      y.dim(1) != source->dim(2))
    return {};
  Ints sizes;
  for (const Dim& dim : permute(y.shape(), to_channels_last(y.rank())))
    sizes.push_back(dim.is_constant() ? dim.value() : -1);
  if (std::ranges::count(sizes, 0) > 0) return {};
  const Expr x = b(source);
  if (std::ranges::count(sizes, -1) <= 1)
    return x.reshape(sizes).transpose(to_channels_first(y.rank()));
  // A 0 in the given shape would copy a size from another axis than it did.
  if (!node.flag("allowzero")) {
    const auto& given = node.input(1)->facts.elements;
    if (!given || given->at(2) == 0 || given->at(2) != y.dim(2)) return {};
  }
  const Expr shape = b.concat({x.dim(0), b(node.input(1)).slice(0, 2, y.rank()), x.dim(2)});
  return x.reshape_to(shape).transpose(to_channels_first(y.rank()));
}

Replacement through_concat(Builder& b, const Node& node) {
  const auto moved = std::ranges::count_if(node.inputs(), channels_last_source);
  const int64_t rank = node.output()->rank();
  if (rank < 3 || 2 * moved < std::ssize(node.inputs()) + (is_own_inverse(rank) ? 1 : 0)) return {};
  Values inputs;
  for (Value* x : node.inputs()) inputs.push_back(b(x).transpose(to_channels_last(rank)));
  return b.concat(inputs, moved_axis(node.integer("axis"), rank))
      .transpose(to_channels_first(rank));
}

Replacement through_reduction(Builder& b, const Node& node) {
  Value* source = channels_last_source(node.input(0));
  const auto axes = source != nullptr ? ops::reduced_axes(node) : std::nullopt;
  if (!axes || axes->empty()) return {};
  const int64_t rank = node.input(0)->rank();
  const Expr y =
      b.op(node.op().name, {source, moved_axes(b, *axes, rank)}).transpose(to_channels_first(rank));
  return node.flag("keepdims") ? y : y.squeeze(*axes);
}

Replacement through_sum_to_shape(Builder& b, const Node& node) {
  Value* source = channels_last_source(node.input(0));
  const int64_t rank = node.output()->rank();
  if (source == nullptr || source->rank() != rank) return {};
  const Expr shape = b(node.input(1)).with("Gather", b.ints(to_channels_last(rank)));
  return b.op(ops::kSumToShape, {source, shape}).transpose(to_channels_first(rank));
}

}  // namespace

Value* channels_last_source(const Value* value) {
  const auto transposed = value != nullptr ? as_transpose(*value) : std::nullopt;
  const bool matches = transposed && value->rank() >= 3 &&
                       transposed->permutation == to_channels_first(value->rank());
  return matches ? transposed->source : nullptr;
}

Values inputs_with_channels_last(Builder& b, const Node& node, size_t images) {
  Values inputs = node.inputs();
  for (size_t i = 0; i < images; ++i)
    inputs[i] = b(inputs[i]).transpose(to_channels_last(inputs[i]->rank()));
  return inputs;
}

Rules channels_last_rules() {
  return {
      {"channels_last_elementwise", {}, through_elementwise},
      {"channels_last_one_input", {"Clip", "Pad", "Slice", "Split"}, through_one_input},
      {"channels_last_unflatten", {"Reshape"}, through_unflatten},
      {"channels_last_resize", {"Resize"}, through_resize},
      {"channels_last_sum_to_shape", {ops::kSumToShape}, through_sum_to_shape},
      {"channels_last_concat", {"Concat"}, through_concat},
      {"channels_last_reduction",
       {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"},
       through_reduction},
  };
}

}  // namespace onward
