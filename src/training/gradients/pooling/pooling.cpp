// The gradients of MaxPool and AveragePool.

#include "ops/pooling/pooling.h"
#include "ops/convolution/backward.h"
#include "training/gradients/convolution/windows.h"

namespace onward::training {
namespace {

using ops::attributes_named;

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

}  // namespace

void add_pooling_gradients(Gradients& gradients) {
  gradients["MaxPool"] = {max_pool};
  gradients["AveragePool"] = {average_pool};
}

}  // namespace onward::training
