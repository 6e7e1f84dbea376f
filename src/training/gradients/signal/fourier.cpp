// The gradients of Fourier transforms. Each is linear, and its adjoint is a transform too.

#include "training/gradients/backward.h"

namespace onward::training {
namespace {

/// Returns `x`, cut short or with zeros at its end, so that it has this length along the axis.
Expr resized_along(Expr x, int64_t axis, Expr length) {
  Builder& b = x.builder();
  return b.op("Pad", {x, b.concat({b.ints({0}), length - x.dim(axis)}), nullptr, b.ints({axis})});
}

void fourier_transform(const Backward& g) {
  Builder& b = g.b;
  const int64_t rank = std::ssize(g.x()->shape());
  const int64_t axis =
      resolve_axis(g.node.input(2) != nullptr ? g.x(2)->constant()->to_int() : -2, rank);
  const bool is_inverse = g.node.flag("inverse");
  const bool gives_real = is_inverse && g.node.flag("onesided");
  const Expr shape = g.shape_of(g.x());
  const Expr given = shape.slice(0, axis, axis + 1);
  const Expr length = is_inverse                   ? g.dy().dim(axis)
                      : g.node.input(1) != nullptr ? g.x(1).cast(DType::kInt64).reshape({1})
                                                   : given;
  const Expr size = length.cast(g.x()->dtype());
  Expr dx = b.op("DFT", {g.dy(), length.reshape({}), b.integer(axis)},
                 {{"inverse", !is_inverse}, {"onesided", gives_real}});
  dx = is_inverse ? dx / size : dx * size;
  if (gives_real) {
    // Each bin but the first and the middle one also stands for its mirror image.
    const Expr bins = ops::positions(dx.dim(axis)).unsqueeze(iota(1, rank - axis));
    const Expr is_alone = (bins * 2).with("Mod", length).with("Equal", b.integer(0));
    dx = dx * b.where(is_alone, dx.like(1), dx.like(2));
  }
  g.give(0, ops::slice_between(resized_along(dx, axis, given), -1, b.ints({0}),
                               shape.slice(0, -1, INT64_MAX)));
}

bool has_known_axis(const Node& node, Gradient::OnPath) {
  return node.input(2) == nullptr || node.input(2)->constant() != nullptr;
}

Values transform_frames(Builder& b, const Node& node) {
  Expr signal = b(node.input(0));
  if (signal->shape().size() == 2) signal = signal.unsqueeze({2});
  Value* window = node.input(2);
  const auto number = [&](size_t i) { return b(node.input(i)).cast(DType::kInt64).reshape({1}); };
  const Expr length = window != nullptr          ? b(window).dim(0)
                      : node.input(3) != nullptr ? number(3)
                                                 : signal.dim(1);
  const Expr starts = ops::positions((signal.dim(1) - length) / number(1) + 1) * number(1);
  Expr frames = ops::gather(signal, starts.unsqueeze({1}) + ops::positions(length), 1);
  if (window != nullptr) frames = frames * b(window).unsqueeze({1});
  return {frames.then("DFT", {{"onesided", node.integer("onesided")}})};
}

}  // namespace

void add_signal_gradients(Gradients& gradients) {
  gradients["DFT"] = {.rule = fourier_transform, .accepts = has_known_axis, .inputs = 1};
  gradients["STFT"] = {.expand = transform_frames};
}

}  // namespace onward::training
