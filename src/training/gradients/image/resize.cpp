// The gradient of Resize.

#include "ops/image/images.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

/// Resizing is linear, and each axis is resized by itself. So resizing an identity matrix gives the
/// matrix that it applies along that axis.
void resize(const Backward& g) {
  Builder& b = g.b;
  const int64_t rank = std::ssize(g.y()->shape());
  const Ints axes = ops::resize_axes(g.node, rank);
  const auto is_given = [&](size_t i) { return g.node.input(i) != nullptr && g.x(i)->dim(0) != 0; };
  const bool crops = ops::ResizeModes(g.node).alignment == ops::Alignment::kCrop && is_given(1);
  const bool has_scales = is_given(2) && !is_given(3);
  const Attributes attributes =
      ops::attributes_named(g.node, {"antialias", "coordinate_transformation_mode", "cubic_coeff_a",
                                     "exclude_outside", "mode", "nearest_mode"});
  Expr dx = g.dy();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const bool stays =
        has_scales ? g.x(2)->constant() != nullptr && g.x(2)->constant()->to_doubles()[i] == 1
                   : g.x()->dim(axes[i]) == g.y()->dim(axes[i]);
    if (stays && !crops) continue;
    const auto entry = [&](Expr vector, int64_t k) { return vector.slice(0, k, k + 1); };
    const auto then = [&](Expr vector, double number) {
      return b.concat({vector, vector.like(number).reshape({1})});
    };
    const Expr size = entry(g.shape_of(g.x()), axes[i]);
    const Expr positions = ops::positions(size);
    Values inputs = {positions.with("Equal", positions.unsqueeze({1})).cast(dx->dtype()), nullptr,
                     nullptr, nullptr};
    if (crops)
      inputs[1] =
          b.concat({then(entry(g.x(1), i), 0), then(entry(g.x(1), std::ssize(axes) + i), 1)});
    if (has_scales) inputs[2] = then(entry(g.x(2), i), 1);
    if (!has_scales) inputs[3] = b.concat({entry(g.x(3), i), size});
    Ints to_end = iota(0, rank);
    std::swap(to_end[axes[i]], to_end.back());
    dx = dx.transpose(to_end).with("MatMul", b.op("Resize", inputs, attributes)).transpose(to_end);
  }
  g.give(0, dx);
}

}  // namespace

void add_resize_gradients(Gradients& gradients) {
  gradients["Resize"] = {.rule = resize,
                         .accepts =
                             [](const Node& node, Gradient::OnPath) {
                               return node.input(3) == nullptr ||
                                      node.string("keep_aspect_ratio_policy") == "stretch";
                             },
                         .inputs = 1};
}

}  // namespace onward::training
