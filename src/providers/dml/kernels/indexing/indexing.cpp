// Operators that read or write at positions that a tensor lists.

#include "providers/dml/kernels/table.h"

namespace onward::dml {
namespace {

using enum OperatorType;

/// Of 64-bit indices it reads the low halves, which every device can. The whole ones are watched.
Operand indices(Task& t, const Shape& sizes, const Shape& indexed) {
  if (std::ranges::max(indexed) > INT32_MAX) throw Inexpressible();
  t.indexed = indexed;
  Operand operand = t.input(1, sizes, strides_of(sizes));
  for (int64_t& stride : operand.strides)
    stride *= static_cast<int64_t>(size_of(operand.dtype) / 4);
  operand.dtype = DType::kInt32;
  return operand;
}

void gather(Task& t) {
  const Shape shape = t.s.shape();
  const int64_t axis = resolve_axis(t.node.integer("axis"), t.s.rank());
  const Operand x =
      raw(t.input(0, {product(shape, 0, axis), shape[axis], product(shape, axis + 1)}));
  Shape list(x.sizes.size(), 1);
  list.back() = t.s.size(1);
  t.description.add<kGather>(x, indices(t, list, {shape[axis]}),
                             raw(t.output(0, {x.sizes[0], list.back(), x.sizes[2]})), int64_t{1},
                             int64_t{1});
}

/// Off the axis, DirectML wants the data and the indices to have the same sizes.
void by_elements(Task& t) {
  const int64_t axis = resolve_axis(t.node.integer("axis"), t.s.rank());
  const Shape sizes = t.s.shape(1);
  Shape used = sizes;
  used[axis] = t.s.shape()[axis];
  const Operand x = raw(t.input(0, used, strides_of(t.s.shape())));
  Operand positions = indices(t, sizes, {used[axis]});
  if (x.sizes.size() > sizes.size()) positions.sizes.push_back(2), positions.strides.push_back(0);
  if (t.node.is("GatherElements")) {
    t.description.add<kGatherElements>(x, positions, raw(t.output(0, sizes)), axis);
    return;
  }
  if (used != t.s.shape()) throw Inexpressible();
  t.description.add<kScatter>(x, positions, raw(t.input(2, sizes)), raw(t.output(0, used)), axis);
}

/// All three tensors must have one rank, so the smaller get leading axes of one.
void gather_slices(Task& t) {
  const Shape shape = t.s.shape();
  const int64_t first = t.node.integer("batch_dims");
  const int64_t depth = t.s.shape(1).back();
  const Shape indexed(shape.begin() + first, shape.begin() + first + depth);
  const int64_t batch = product(shape, 0, first);
  const int64_t count = t.s.size(1) / batch / depth;
  Shape sizes = indexed;
  sizes.insert(sizes.begin(), batch);
  sizes.push_back(product(shape, first + depth));
  const Operand x = raw(t.input(0, sizes));
  Shape list = {batch, count, depth};
  list.insert(list.begin(), x.sizes.size() - list.size(), 1);
  Operand y = raw(t.output(0, {batch, count, sizes.back()}));
  y.sizes.insert(y.sizes.begin(), depth - 1, 1);
  t.description.add<kGatherSlices>(x, indices(t, list, indexed), y, std::ssize(x.sizes), int64_t{3},
                                   int64_t{1});
}

}  // namespace

void add_indexing(OperatorTable& table) {
  table.add("Gather", kRaw, gather);
  table.add("GatherElements", kRaw, by_elements);
  table.add("GatherND", kRaw, gather_slices);
  table.add("ScatterElements", kRaw, by_elements,
            [](const Node& node) { return node.string("reduction") == "none"; });
}

}  // namespace onward::dml
