// Pooling.

#include "ops/convolution/convolution.h"
#include "ops/families.h"
#include "ops/geometry.h"

namespace onward::ops {

Dims pool_shape(const Node& node, const Dims& input) {
  require(input.size() >= 3, "expected batch, channel and spatial axes, got shape {}", input);
  Dims shape = {input[0], input[1]};
  const Dims kernel = to_dims(node.ints("kernel_shape"));
  for (const auto& axis : symbolic_window(node, spatial(input), kernel)) {
    shape.push_back(axis.output);
  }
  return shape;
}

namespace {

void pool_shapes(Inference& c) {
  const int64_t rank = std::ssize(c.node.ints("kernel_shape")) + 2;
  const Dims shape = pool_shape(c.node, c.in(0).shape ? c.shape(0) : unknown_dims(rank));
  c.set_shape(shape, 0);
  c.set_shape(shape, 1);
}

Attributes pool_attributes(Attribute extra) {
  return {{"auto_pad", "NOTSET"}, {"ceil_mode", 0}, "dilations", "kernel_shape", "pads", "strides",
          std::move(extra)};
}

void global_pool_shapes(Inference& c) {
  require(c.rank(0) >= 2, "expected batch and channel axes, got shape {}", c.shape(0));
  Dims shape(c.rank(0), 1);
  std::copy_n(c.shape(0).begin(), 2, shape.begin());
  c.set_shape(std::move(shape));
}

}  // namespace

void define_pooling(OpRegistry& ops) {
  ops.add({.name = "MaxPool",
           .since = 12,
           .signature = "T:number -> T, int64",
           .attributes = pool_attributes({"storage_order", 0}),
           .traits = kAnyRank,
           .shapes = pool_shapes});
  ops.add({.name = "AveragePool",
           .since = 19,
           .signature = "T:float -> T",
           .attributes = pool_attributes({"count_include_pad", 0}),
           .traits = kAnyRank,
           .shapes = pool_shapes});
  const auto add_global = [&](const char* name, const char* reduction) {
    ops.add({.name = name,
             .signature = "T:float -> T",
             .shapes = global_pool_shapes,
             .decompose = [reduction](Builder& b, const Node& node) -> Values {
               return {reduce_from_axis(b(node.input(0)), reduction, 2)};
             }});
  };
  add_global("GlobalAveragePool", "ReduceMean");
  add_global("GlobalMaxPool", "ReduceMax");
}

}  // namespace onward::ops
