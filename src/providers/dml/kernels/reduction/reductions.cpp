// Operators that combine the elements along some axes.

#include "ops/geometry.h"
#include "providers/dml/kernels/table.h"

namespace onward::dml {
namespace {

using enum OperatorType;

/// Returns [1, before, along, after], since the oldest of DirectML's operators want four axes.
Shape around(const Shape& shape, int64_t axis) {
  axis = resolve_axis(axis, std::ssize(shape));
  return {1, product(shape, 0, axis), shape[axis], product(shape, axis + 1)};
}

/// Neighbouring axes that are both reduced, or both kept, become one.
OperatorTable::Describe reduction(ReduceFunction function) {
  return [=](Task& t) {
    const Shape shape = t.s.shape();
    const Ints reduced = ops::reduced_axes(t.node, t.s.ints(1), t.s.rank());
    Shape sizes = {1};
    Ints axes = {0};
    for (int64_t axis = 0; axis < t.s.rank(); ++axis) {
      const bool is_reduced = std::ranges::count(reduced, axis) > 0;
      if (shape[axis] != 1 && is_reduced != (axes.back() + 1 == std::ssize(sizes))) {
        if (is_reduced) axes.push_back(std::ssize(sizes));
        sizes.push_back(1);
      }
      sizes.back() *= shape[axis];
    }
    if (axes.size() > 1 && sizes[0] == 1) axes.erase(axes.begin());
    Shape kept = sizes;
    for (const int64_t axis : axes) kept[axis] = 1;
    t.description.add<kReduce>(function, t.input(0, sizes), t.output(0, kept), std::ssize(axes),
                               axes);
  };
}

void arg_extreme(Task& t) {
  const Shape sizes = around(t.s.shape(), t.node.integer("axis"));
  t.description.add_as<ArgDesc>(
      t.node.is("ArgMax") ? kArgMax : kArgMin, t.input(0, sizes),
      t.output(0, {1, sizes[1], 1, sizes[3]}), int64_t{1}, Ints{2},
      t.node.flag("select_last_index") ? AxisDirection::kDecreasing : AxisDirection::kIncreasing);
}

void cumulative_sum(Task& t) {
  const Shape sizes = around(t.s.shape(), t.s.contents(1).to_int());
  t.description.add<kCumulativeSum>(
      t.input(0, sizes), t.output(0, sizes), int64_t{2},
      t.node.flag("reverse") ? AxisDirection::kDecreasing : AxisDirection::kIncreasing,
      t.node.flag("exclusive"));
}

}  // namespace

void add_reductions(OperatorTable& table) {
  using enum ReduceFunction;
  table.add("ReduceSum", kFloats | kWords, reduction(kSum));
  table.add("ReduceProd", kFloats | kWords, reduction(ReduceFunction::kMultiply));
  table.add("ReduceMax", kNumbers | kBools, reduction(ReduceFunction::kMax));
  table.add("ReduceMin", kNumbers | kBools, reduction(ReduceFunction::kMin));
  table.add("ReduceMean", kFloats, reduction(kAverage));
  table.add("ReduceSumSquare", kFloats, reduction(kSumSquare));
  for (const char* op : {"ArgMax", "ArgMin"})
    table.add(op, kNumbers, arg_extreme, [&](const Node&) { return table.has(DType::kInt64); });
  // Signed sums came with the 64-bit ones.
  table.add("CumSum", table.is_among(DType::kInt64, kWords) ? kFloats | kWords : kFloats,
            cumulative_sum);
}

}  // namespace onward::dml
