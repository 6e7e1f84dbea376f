#include "ops/convolution/backward.h"

#include "ops/convolution/convolution.h"
#include "ops/families.h"
#include "ops/per_axis.h"

namespace onward::ops {
namespace {

void conv_weight_gradient_shapes(Inference& c) {
  c.require_shape(2, {c.rank(1)}, "the weights' shape");
  const Dims weights = c.elements(2).value_or(unknown_dims(c.rank(1)));
  c.require_shape(0, convolution_shape(c.node, c.shape(1), weights), "dy");
  c.set_shape(weights);
}

/// Computes the gradient as a convolution of x with dy, in which the batch plays the part of the
/// channels.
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
  const Ints strides = per_axis(node, "strides", rank - 2, 1);
  const Expr dropped = (dy.dims(2) - 1) * (1 - x.dim(0).with("Min", b.integer(1)));
  const Expr windows = dy.reshape_to(b.concat({dy.dims(0, 2), dy.dims(2) - dropped}));
  const Expr sizes = padded.dims(2) - dropped * b.ints(strides);
  const Expr grouped = padded.reshape_to(b.concat({x.dim(0), groups, channels, sizes}));
  const Expr images =
      swapped(grouped, 2).reshape_to(b.concat({channels, groups * x.dim(0), sizes}));
  return {swapped(b.op("Conv", {images, swapped(windows, 1)},
                       {{"group", node.integer("group")},
                        {"strides", per_axis(node, "dilations", rank - 2, 1)},
                        {"dilations", strides}}),
                  1)};
}

}  // namespace

Expr pads_to_fit(const Node& node, int64_t axes, Expr image, Expr windows, Expr kernel) {
  Builder& b = image.builder();
  const Expr excess = (windows - 1) * b.ints(per_axis(node, "strides", axes, 1)) +
                      (kernel - 1) * b.ints(per_axis(node, "dilations", axes, 1)) + 1 - image;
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

void define_convolution_backward(OpRegistry& ops) {
  ops.add({.name = kConvWeightGradient,
           .signature = "T:float, T, #int64 -> T",
           .attributes = convolution_attributes(),
           .shapes = conv_weight_gradient_shapes,
           .decompose = conv_weight_gradient});
}

}  // namespace onward::ops
