#include "ops/normalization/backward.h"

#include "ops/families.h"

namespace onward::ops {
namespace {

void channel_shapes(Inference& c) {
  const Dim channels = c.shape(0)[resolve_axis(c.node.integer("axis"), c.rank(0))];
  if (c.has(1)) c.require_shape(1, c.shape(0), "x");
  if (c.has(2)) c.require_shape(2, {channels}, "the mean");
  for (const size_t i : {0, 1}) c.set_shape({channels}, i);
}

Ints other_axes(const Node& node) {
  Ints axes = iota(0, std::ssize(node.input(0)->shape()));
  std::erase(axes, resolve_axis(node.integer("axis"), std::ssize(axes)));
  return axes;
}

Values channel_moments(Builder& b, const Node& node) {
  const Ints axes = other_axes(node);
  const Expr mean = b(node.input(0)).reduce("ReduceMean", axes);
  const Expr centred = b(node.input(0)) - mean;
  return {mean.squeeze(axes), (centred * centred).reduce("ReduceMean", axes, false)};
}

Values channel_sums(Builder& b, const Node& node) {
  const Ints axes = other_axes(node);
  const Expr dy = b(node.input(0));
  const Expr centred = b(node.input(1)) - b(node.input(2)).unsqueeze(axes);
  return {dy.reduce("ReduceSum", axes, false), (dy * centred).reduce("ReduceSum", axes, false)};
}

void norm_gradient_shapes(Inference& c) {
  const Dims& shape = c.shape(1);
  c.require_shape(0, shape, "dy");
  c.require_shape(2, {shape.end() - std::min(c.rank(2), c.rank(1)), shape.end()}, "the scale");
  c.set_shape(shape);
  for (const size_t i : {1, 2}) c.set_shape(c.shape(2), i);
}

Values norm_gradient(Builder& b, const Node& node) {
  const Expr dy = b(node.input(0));
  const Expr scale = b(node.input(2));
  Expr x = b(node.input(1));
  const auto mean = [&](Expr y) { return y.reduce("ReduceMean", iota(-scale->rank(), 0)); };
  const auto centred = [&](Expr y) { return node.flag("centres") ? y - mean(y) : y; };
  const auto total = [&](Expr y) {
    return y.reduce("ReduceSum", iota(0, x->rank() - scale->rank()), false);
  };
  x = centred(x);
  const Expr deviation = (mean(x * x) + node.real("epsilon")).then("Sqrt");
  const Expr unit = x / deviation;
  const Expr g = dy * scale;
  return {(centred(g) - unit * mean(g * unit)) / deviation, total(dy * unit), total(dy)};
}

}  // namespace

void define_normalization_backward(OpRegistry& ops) {
  ops.add({.name = kChannelMoments,
           .signature = "T:float -> T, T",
           .attributes = {{"axis", 1}},
           .shapes = channel_shapes,
           .decompose = channel_moments});
  ops.add({.name = kChannelSums,
           .signature = "T:float, T, T -> T, T",
           .attributes = {{"axis", 1}},
           .shapes = channel_shapes,
           .decompose = channel_sums});
  ops.add({.name = kNormGradient,
           .signature = "T:float, T, T -> T, T, T",
           .attributes = {"centres", "epsilon"},
           .shapes = norm_gradient_shapes,
           .decompose = norm_gradient});
}

}  // namespace onward::ops
