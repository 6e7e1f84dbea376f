#include "ops/geometry.h"
#include "ops/training/training.h"
#include "passes/queries.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

void transpose(const Backward& g) {
  const int64_t rank = std::ssize(g.node.ints("perm"));
  g.give(0, rank == 0 ? g.dy().then("Transpose")
                      : g.dy().transpose(inverse_permutation(ops::permutation_of(g.node, rank))));
}

void concat(const Backward& g) {
  const int64_t axis = g.node.integer("axis");
  Values sizes;
  for (Value* part : g.node.inputs())
    sizes.push_back(ops::gather(g.shape_of(part), g.b.ints({axis})));
  const Values parts =
      g.b.node("Split", {g.dy(), g.b.concat(sizes)}, {{"axis", axis}}, sizes.size());
  for (size_t i = 0; i < parts.size(); ++i) g.give(i, parts[i]);
}

void split(const Backward& g) {
  Values parts;
  for (size_t i = 0; i < g.node.outputs().size(); ++i) parts.push_back(g.dy(i));
  g.give(0, g.b.concat(parts, g.node.integer("axis")));
}

void slice(const Backward& g) {
  if (g.node.input(4) != nullptr && !is_filled_with(*g.x(4), 1))
    return give_by_index(g, g.node.inputs());
  const Expr starts = g.x(1).cast(DType::kInt64);
  const auto count = starts->facts.static_shape();
  const Expr axes = g.node.input(3) != nullptr ? g.x(3).cast(DType::kInt64)
                    : count                    ? g.b.ints(iota(0, product(*count)))
                                               : ops::positions(starts.dims());
  const Expr sizes = ops::gather(g.shape_of(g.x()), axes);
  const Expr zero = starts.like(0);
  const Expr before = g.b.where(starts.with("Less", zero), starts + sizes, starts)
                          .with("Max", zero)
                          .with("Min", sizes);
  const Expr after = sizes - before - ops::gather(g.shape_of(g.y()), axes);
  g.give(0, g.b.op("Pad", {g.dy(), g.b.concat({before, after}), nullptr, axes}));
}

void pad(const Backward& g) {
  if (g.node.string("mode") != "constant") {
    return give_by_index(g, {nullptr, g.x(1), nullptr, g.node.input(3)});
  }
  const auto padded = [&](Expr x, Expr pads) {
    return g.b.op("Pad", {x, pads, nullptr, g.node.input(3)});
  };
  const Expr dx = padded(g.dy(), g.x(1) * -1);
  g.give(0, dx);
  if (g.wants(2))
    g.give(2, (g.dy() - padded(dx, g.x(1))).then("ReduceSum").reshape_to(g.shape_of(g.x(2))));
}

void tile(const Backward& g) {
  const Expr shape = g.shape_of(g.x());
  Values sizes;
  Ints copies;
  for (int64_t axis = 0; axis < std::ssize(g.x()->shape()); ++axis) {
    sizes.insert(sizes.end(), {g.x(1).slice(0, axis, axis + 1), shape.slice(0, axis, axis + 1)});
    copies.push_back(2 * axis);
  }
  g.give(0, copies.empty()
                ? g.dy()
                : g.dy().reshape_to(g.b.concat(sizes)).reduce("ReduceSum", copies, false));
}

}  // namespace

void give_by_index(const Backward& g, Values inputs) {
  const Expr shape = g.shape_of(g.x());
  inputs[0] = ops::positions(shape.then("ReduceProd")).reshape_to(shape);
  g.give(0, ops::scatter_sum(g.dy(), g.b.op(g.node.op().name, inputs, g.node.attributes()), shape));
}

void add_shape_gradients(Gradients& gradients) {
  for (const char* view : {"Flatten", "Reshape", "Squeeze", "Unsqueeze", ops::kExpectShape}) {
    gradients[view] = {[](const Backward& g) { g.give(0, g.dy().reshape_to(g.shape_of(g.x()))); }};
  }
  gradients["Expand"] = {[](const Backward& g) { g.give_summed(0, g.dy()); }};
  gradients["Transpose"] = {transpose};
  gradients["Concat"] = {concat};
  gradients["Split"] = {split};
  gradients["Slice"] = {slice};
  gradients["Pad"] = {pad};
  gradients["Tile"] = {tile};
}

}  // namespace onward::training
