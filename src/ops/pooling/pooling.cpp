// Max and average pooling, MaxUnpool, and the gradient of MaxPool.

#include "ops/pooling/pooling.h"

#include "ops/families.h"
#include "ops/geometry.h"
#include "ops/per_axis.h"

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

void max_unpool_shapes(Inference& c) {
  const Dims& input = c.shape(0);
  const size_t rank = c.node.ints("kernel_shape").size();
  c.require_rank(0, static_cast<int64_t>(rank) + 2, "the input, given 'kernel_shape',");
  c.require_shape(1, input, "the indices");
  const Ints kernel = per_axis(c.node, "kernel_shape", rank, 1);
  const Ints strides = per_axis(c.node, "strides", rank, 1);
  const Ints pads = per_axis(c.node, "pads", 2 * rank, 0);
  if (c.has(2)) {
    c.require_shape(2, {c.rank(0)}, "the output's shape");
    return c.set_shape(c.elements(2).value_or(unknown_dims(c.rank(0))));
  }
  Dims shape = input;
  for (size_t i = 0; i < rank; ++i) {
    shape[i + 2] = (input[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i];
  }
  c.set_shape(std::move(shape));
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
  ops.add({.name = "MaxUnpool",
           .since = 11,
           .signature = "T:float, int64, #int64? -> T",
           .attributes = {"kernel_shape", "pads", "strides"},
           .shapes = max_unpool_shapes});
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
