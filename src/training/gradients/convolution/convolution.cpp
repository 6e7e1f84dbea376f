// The gradients of Conv and ConvTranspose.

#include "ops/convolution/backward.h"
#include "ops/geometry.h"
#include "ops/per_axis.h"
#include "training/gradients/convolution/windows.h"

namespace onward::training {
namespace {

using ops::attributes_named;

/// Returns ConvTranspose's attributes for giving just the image's shape, if they are known at load.
std::optional<Attributes> exact_padding(const Backward& g, const Dims& kernel) {
  const Dims& shape = image(g)->shape();
  Ints before;
  Ints after;
  Ints unreached;
  for (const auto& axis : ops::symbolic_window(g.node, ops::spatial(shape), kernel)) {
    const Dim reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    const Dim excess = reach - axis.pad_begin - axis.input;
    if (!axis.pad_begin.is_constant() || !excess.is_constant()) return std::nullopt;
    before.push_back(axis.pad_begin.value());
    after.push_back(std::max<int64_t>(excess.value(), 0));
    unreached.push_back(after.back() - excess.value());
  }
  before.insert(before.end(), after.begin(), after.end());
  return Attributes{{"pads", before}, {"output_padding", unreached}};
}

void give_bias(const Backward& g) {
  Ints axes = iota(0, g.y()->rank());
  std::erase(axes, 1);
  g.give(2, g.dy().reduce("ReduceSum", axes, false));
}

void convolution(const Backward& g) {
  const Expr weights = ops::with_rank(g.x(1), spatial_axes(g) + 2);
  g.give(0, spread(g, g.dy(), weights, g.node.integer("group")));
  g.give(1, g.b.op(ops::kConvWeightGradient, {g.dy(), image(g), g.shape_of(weights)},
                   g.node.attributes()));
  give_bias(g);
}

void transposed_convolution(const Backward& g) {
  const Expr weights = ops::with_rank(g.x(1), spatial_axes(g) + 2);
  const Expr dy =
      g.dy().with("Pad", ops::pads_to_fit(g.node, spatial_axes(g), spatial_shape(g, g.y()),
                                          spatial_shape(g, g.x()), spatial_shape(g, weights)));
  const Attributes attributes = attributes_named(g.node, {"dilations", "group", "strides"});
  g.give(0, g.b.op("Conv", {dy, weights}, attributes));
  g.give(1, g.b.op(ops::kConvWeightGradient, {image(g), dy, g.shape_of(weights)}, attributes));
  give_bias(g);
}

/// The gradient is im2col: each block gets back the pixels that it was added to.
void col2im(const Backward& g) {
  Builder& b = g.b;
  const int64_t axes = std::ssize(g.y()->shape()) - 2;
  const Ints dilations = ops::per_axis(g.node, "dilations", axes, 1);
  const Ints strides = ops::per_axis(g.node, "strides", axes, 1);
  Expr blocks = b.op("Pad", {g.dy(), b.ints(ops::per_axis(g.node, "pads", 2 * axes, 0)), nullptr,
                             b.ints(iota(2, axes + 2))});
  // Each axis in turn becomes one of taps, which joins the channels, and one of places.
  const Expr padded = blocks.dims();
  Expr taps = b.ints({1});
  Expr places = b.ints({1});
  for (int64_t i = 0; i < axes; ++i) {
    const Expr size = padded.slice(0, 2 + i, 3 + i);
    const Expr block = g.x(2).slice(0, i, i + 1);
    const Expr dilation = b.integer(dilations[i]);
    const Expr count = (size - (block - 1) * dilation - 1) / b.integer(strides[i]) + 1;
    const Expr pixels = (ops::positions(block) * dilation).unsqueeze({1}) +
                        ops::positions(count) * b.integer(strides[i]);
    const Expr rest = padded.slice(0, 3 + i, INT64_MAX).then("ReduceProd");
    const Expr planes = padded.slice(0, 0, 2).then("ReduceProd") * taps;
    blocks = ops::gather(blocks.reshape_to(b.concat({planes, places, size, rest})), pixels, 2)
                 .transpose({0, 2, 1, 3, 4});
    taps = taps * block;
    places = places * count;
  }
  g.give(0, blocks.reshape_to(g.shape_of(g.x())));
}

}  // namespace

Expr spread(const Backward& g, Expr dy, Expr weights, int64_t groups) {
  Attributes attributes = attributes_named(g.node, {"dilations", "strides"});
  attributes.emplace_back("group", groups);
  if (const auto exact = exact_padding(g, {weights->shape().begin() + 2, weights->shape().end()})) {
    attributes.insert(attributes.end(), exact->begin(), exact->end());
    return g.b.op("ConvTranspose", {dy, weights}, std::move(attributes));
  }
  const Expr pads = ops::pads_to_fit(g.node, spatial_axes(g), spatial_shape(g, g.x()),
                                     spatial_shape(g, g.y()), spatial_shape(g, weights));
  return g.b.op("ConvTranspose", {dy, weights}, std::move(attributes)).with("Pad", pads * -1);
}

void add_convolution_gradients(Gradients& gradients) {
  gradients["Col2Im"] = {.rule = col2im, .inputs = 1};
  gradients["Conv"] = {convolution};
  gradients["ConvTranspose"] = {transposed_convolution};
}

}  // namespace onward::training
