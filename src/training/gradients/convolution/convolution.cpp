// Convolutions, pools and Resize.

#include "ops/image/images.h"

#include "ops/backward.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

using ops::attributes_named;

int64_t spatial_axes(const Backward& g) { return std::ssize(g.y()->shape()) - 2; }

Expr spatial_shape(const Backward& g, Value* x) { return g.shape_of(x).slice(0, 2, INT64_MAX); }

Expr image(const Backward& g) { return ops::with_rank(g.x(), g.y()->rank()); }

/// ConvTranspose's attributes for giving just the image's shape, if they are known at load.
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

/// Adds each element of `dy`, times the weights, into its window of the image.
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

void max_pool(const Backward& g) {
  g.give(0, g.b.op(ops::kMaxPoolGradient, {g.dy(), image(g), g.y()},
                   attributes_named(g.node, {"auto_pad", "ceil_mode", "dilations", "kernel_shape",
                                             "pads", "strides"})));
}

void average_pool(const Backward& g) {
  Builder& b = g.b;
  const auto ones = [&](int64_t channels, Value* sizes) {
    return ops::filled(b, g.y()->dtype(), 1, {b.ints({channels, 1}), sizes});
  };
  // A window's divisor is the number of its pixels, over the average that it gives an image of
  // ones.
  const Expr kernel = b.ints(g.node.ints("kernel_shape"));
  const Expr sizes = spatial_shape(g, g.x());
  const Expr pads =
      ops::pads_to_fit(g.node, spatial_axes(g), sizes, spatial_shape(g, g.y()), kernel);
  const Expr pixels = b.op("Conv", {ones(1, sizes).with("Pad", pads), ones(1, kernel)},
                           attributes_named(g.node, {"dilations", "strides"}));
  const Expr shares = g.dy() * (ones(1, sizes).then("AveragePool", g.node.attributes()) /
                                pixels.with("Max", pixels.like(1)));
  if (const Dim channels = g.y()->dim(1); channels.is_constant() && channels != 0) {
    return g.give(0, spread(g, shares, ones(channels.value(), kernel), channels.value()));
  }
  const Expr planes =
      shares.reshape_to(b.concat({shares.dim(0) * shares.dim(1), b.ints({1}), shares.dims(2)}));
  g.give(0, spread(g, planes, ones(1, kernel), 1).reshape_to(g.shape_of(g.x())));
}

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
      attributes_named(g.node, {"antialias", "coordinate_transformation_mode", "cubic_coeff_a",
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

void add_image_gradients(Gradients& gradients) {
  gradients["Conv"] = {convolution};
  gradients["ConvTranspose"] = {transposed_convolution};
  gradients["MaxPool"] = {max_pool};
  gradients["AveragePool"] = {average_pool};
  gradients["Resize"] = {.rule = resize,
                         .accepts =
                             [](const Node& node, Gradient::OnPath) {
                               return node.input(3) == nullptr ||
                                      node.string("keep_aspect_ratio_policy") == "stretch";
                             },
                         .inputs = 1};
}

}  // namespace onward::training
