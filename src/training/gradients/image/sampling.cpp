// The gradients of GridSample and RoiAlign.

#include "ops/convolution/channels_last.h"
#include "ops/image/images.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

/// Both are [batch, points, taps]. An index is a pixel's, along one axis or over several.
struct Taps {
  Expr indices;
  Expr weights;
};

/// `x` is [batch, points, 1], in pixels. The taps may lie outside the image.
Taps taps_around(Expr x, ops::Interpolation interpolation) {
  Builder& b = x.builder();
  const auto numbers = [&](const Ints& all) {
    return b.constant(Tensor::of(all).cast(x->dtype()));
  };
  if (interpolation == ops::Interpolation::kNearest)
    return {x.then("Round").cast(DType::kInt64), x.like(1).with("Expand", x.dims())};
  const Expr below = x.then("Floor");
  const Expr first = below.cast(DType::kInt64);
  if (interpolation == ops::Interpolation::kLinear)
    return {first + b.ints({0, 1}), numbers({1, 0}) + (x - below) * numbers({-1, 1})};
  constexpr double kA = -0.75;
  const Expr d = numbers({1, 0, 1, 2}) + (x - below) * numbers({1, 1, -1, -1});
  const Expr near = ((kA + 2) * d - (kA + 3)) * d * d + 1;
  const Expr far = ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
  return {first + b.ints({-1, 0, 1, 2}),
          near * numbers({0, 1, 1, 0}) + far * numbers({1, 0, 0, 1})};
}

/// `unit` is a coordinate from -1 to 1, along an axis of `size` pixels.
Taps taps_along(const Node& node, Expr unit, Expr size) {
  Builder& b = unit.builder();
  const bool aligns = node.flag("align_corners");
  const ops::Border border = ops::border_of(node);
  const Expr extent = size.cast(unit->dtype());
  Expr x = aligns ? (unit + 1) / 2 * (extent - 1) : ((unit + 1) * extent - 1) / 2;
  // Farther out, nothing changes.
  if (border != ops::Border::kReflect) x = b.op("Clip", {x, x.like(-3), extent + 2});
  auto [indices, weights] = taps_around(x, ops::interpolation_of(node));
  if (border == ops::Border::kReflect) {
    const Expr period = aligns ? (size * 2 - 2).with("Max", b.integer(1)) : size * 2;
    indices = indices.with("Mod", period);
    indices = b.where(indices.with("Less", size), indices, period - indices - (aligns ? 0 : 1));
  }
  const Expr inside = b.op("Clip", {indices, b.integer(0), size - 1});
  return {inside, border == ops::Border::kZeros ? only_where(inside.with("Equal", indices), weights)
                                                : weights};
}

/// Spells GridSample out as a weighted sum of gathered pixels, which has both its gradients.
Values gather_samples(Builder& b, const Node& node) {
  const Expr image = b(node.input(0));
  const Expr grid = b(node.input(1)).cast(image->dtype());
  const int64_t axes = std::ssize(image->shape()) - 2;
  const Expr points = b.concat({grid.dim(0), grid.dims(1, -1).then("ReduceProd")});
  const auto with_last = [&](Expr x, Value* size) {
    return x.reshape_to(b.concat({points, size}));
  };
  const Expr units = with_last(grid, b.ints({axes}));
  Taps all = {ops::positions(image.dim(0)).reshape({-1, 1, 1}), grid.like(1).reshape({1, 1, 1})};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Expr size = image.dim(2 + axis).reshape({});
    // The grid lists the innermost axis first.
    const Taps own = taps_along(node, units.slice(2, axes - 1 - axis, axes - axis), size);
    const Expr count = all.weights.dim(2) * own.weights.dim(2);
    all = {with_last((all.indices * size).unsqueeze({3}) + own.indices.unsqueeze({2}), count),
           with_last(all.weights.unsqueeze({3}) * own.weights.unsqueeze({2}), count)};
  }
  const Expr pixels =
      image.transpose(ops::to_channels_last(axes + 2)).then("Flatten", {{"axis", -1}});
  const Expr samples = (ops::gather(pixels, all.indices) * all.weights.unsqueeze({3}))
                           .reduce("ReduceSum", {2}, false);
  return {samples.transpose({0, 2, 1}).reshape_to(b.concat({image.dims(0, 2), grid.dims(1, -1)}))};
}

/// As in torchvision, the regions get no gradient.
void roi_align(const Backward& g) {
  g.give(0, g.b.op(ops::kRoiAlignGradient, {g.x(), g.x(1), g.x(2), g.dy()}, g.node.attributes()));
}

}  // namespace

void add_sampling_gradients(Gradients& gradients) {
  gradients["GridSample"] = {.expand = gather_samples};
  gradients["RoiAlign"] = {.rule = roi_align, .inputs = 1};
}

}  // namespace onward::training
