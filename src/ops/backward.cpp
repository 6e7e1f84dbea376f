#include "ops/backward.h"

#include <numbers>

#include "ops/convolution/convolution.h"
#include "ops/families.h"
#include "ops/per_axis.h"

namespace onward::ops {
namespace {

void sum_to_shape_shapes(Inference& c) {
  if (const auto shape = c.elements(1)) {
    c.set_shape(*shape);
    if (!c.in(0).shape) return;
    require(shape->size() <= c.shape(0).size() &&
                !differ(product(broadcast(*shape, c.shape(0))), product(c.shape(0))),
            "cannot sum shape {} to {}", c.shape(0), *shape);
  } else if (const auto rank = c.size(1)) {
    c.set_shape(unknown_dims(std::min(*rank, kMaxRank)));
  }
}

Values sum_to_shape(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr shape = b(node.input(1));
  const Expr added = x.dims().dims() - shape.dims();
  const Expr aligned = b.concat({filled(b, DType::kInt64, 1, {added}), shape});
  const Expr axes = aligned.with("Equal", b.integer(1)).then("NonZero").reshape({-1});
  return {b.op("ReduceSum", {x, axes}, {{"noop_with_empty_axes", 1}}).reshape_to(shape)};
}

Values gelu_slope(Builder& b, const Node& node) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Expr x = b(node.input(0));
  const Expr square = x * x;
  if (node.choice("approximate", {"none", "tanh"}) == 0) {
    return {((x / sqrt2).then("Erf") + 1) * 0.5 +
            x * (square * -0.5).then("Exp") * (inv_sqrtpi / sqrt2)};
  }
  const Expr t = (x * (square * 0.044715 + 1) * (sqrt2 * inv_sqrtpi)).then("Tanh");
  const Expr inner_slope = (square * (3 * 0.044715) + 1) * (sqrt2 * inv_sqrtpi);
  return {(t + 1 + x * (1 - t * t) * inner_slope) * 0.5};
}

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

void conv_weight_gradient_shapes(Inference& c) {
  c.require_shape(2, {c.rank(1)}, "the weights' shape");
  const Dims weights = c.elements(2).value_or(unknown_dims(c.rank(1)));
  c.require_shape(0, convolution_shape(c.node, c.shape(1), weights), "dy");
  c.set_shape(weights);
}

/// A convolution of x with dy, in which the batch plays the part of the channels.
Values conv_weight_gradient(Builder& b, const Node& node) {
  const Expr dy = b(node.input(0));
  const Expr x = b(node.input(1));
  const Expr shape = b(node.input(2));
  const int64_t rank = std::ssize(x->shape());
  const Expr groups = b.ints({node.integer("group")});
  const Expr channels = shape.slice(0, 1, 2);
  const auto swapped = [](Expr y, int64_t axis) {
    Ints permutation = iota(0, y->rank());
    std::swap(permutation[0], permutation[axis]);
    return y.transpose(permutation);
  };
  const Expr padded =
      x.with("Pad", pads_to_fit(node, rank - 2, x.dims(2), dy.dims(2), shape.slice(0, 2, rank)));
  // An empty batch makes dy empty weights, whose kernel is limited. So it keeps just one window.
  const Ints strides = steps_of(node, "strides", rank - 2);
  const Expr dropped = (dy.dims(2) - 1) * (1 - x.dim(0).with("Min", b.integer(1)));
  const Expr windows = dy.reshape_to(b.concat({dy.dims(0, 2), dy.dims(2) - dropped}));
  const Expr sizes = padded.dims(2) - dropped * b.ints(strides);
  const Expr grouped = padded.reshape_to(b.concat({x.dim(0), groups, channels, sizes}));
  const Expr images =
      swapped(grouped, 2).reshape_to(b.concat({channels, groups * x.dim(0), sizes}));
  return {swapped(b.op("Conv", {images, swapped(windows, 1)},
                       {{"group", node.integer("group")},
                        {"strides", steps_of(node, "dilations", rank - 2)},
                        {"dilations", strides}}),
                  1)};
}

void max_pool_gradient_shapes(Inference& c) {
  for (const size_t i : {0, 2}) c.require_shape(i, pool_shape(c.node, c.shape(1)), "dy and y");
  c.set_shape(c.shape(1));
}

Values max_pool_gradient(Builder& b, const Node& node) {
  const Expr x = b(node.input(1));
  const Expr indices = b(b.node("MaxPool", {x}, node.attributes(), 2)[1]);
  return {scatter_sum(b(node.input(0)), indices, x.dims())};
}

}  // namespace

Attributes attributes_named(const Node& node, std::initializer_list<std::string_view> names) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes,
                [&](const Attribute& each) { return std::ranges::count(names, each.name) == 0; });
  return attributes;
}

Ints steps_of(const Node& node, std::string_view attribute, int64_t axes) {
  return per_axis(node, attribute, axes, 1);
}

Expr pads_to_fit(const Node& node, int64_t axes, Expr image, Expr windows, Expr kernel) {
  Builder& b = image.builder();
  const Expr excess = (windows - 1) * b.ints(steps_of(node, "strides", axes)) +
                      (kernel - 1) * b.ints(steps_of(node, "dilations", axes)) + 1 - image;
  const std::string& mode = node.string("auto_pad");
  Ints given = mode == "VALID" ? Ints() : node.ints("pads");
  given.resize(axes);
  Expr before = b.ints(given);
  if (mode.starts_with("SAME") || !node.ints("output_shape").empty()) {
    const Expr total =
        (excess + b.ints(per_axis(node, "output_padding", axes, 0))).with("Max", b.integer(0));
    before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
  }
  return b.concat({b.ints({0, 0}), before, b.ints({0, 0}), excess - before});
}

void define_backward(OpRegistry& ops) {
  ops.add({.name = kSumToShape,
           .signature = "T:float, #int64 -> T",
           .traits = kAnyRank,
           .shapes = sum_to_shape_shapes,
           .decompose = sum_to_shape});
  ops.add({.name = kGeluSlope,
           .signature = "T:float -> T",
           .attributes = {{"approximate", "none"}},
           .traits = kElementwise,
           .shapes = same_shape,
           .decompose = gelu_slope});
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
  ops.add({.name = kConvWeightGradient,
           .signature = "T:float, T, #int64 -> T",
           .attributes = convolution_attributes(),
           .shapes = conv_weight_gradient_shapes,
           .decompose = conv_weight_gradient});
  ops.add({.name = kMaxPoolGradient,
           .signature = "T:float, T, T -> T",
           .attributes = {{"auto_pad", "NOTSET"},
                          {"ceil_mode", 0},
                          "dilations",
                          "kernel_shape",
                          "pads",
                          "strides"},
           .shapes = max_pool_gradient_shapes,
           .decompose = max_pool_gradient});
}

}  // namespace onward::ops
