// DeformConv, as an operator that samples the patches and an ordinary convolution over them.

#include "ops/convolution/deform_conv.h"

#include "ops/convolution/convolution.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

/// Checks the operands of DeformConv, and returns the shape of its result.
Dims deformed_shape(const Inference& c, const Dims& weights, size_t offsets, size_t mask) {
  Dims shape = convolution_shape(c.node, c.shape(0), weights);
  const int64_t rank = c.rank(0);
  Dims expected = shape;
  expected[1] = product(weights, 2, rank) * groups_of(c.node, "offset_group", c.shape(0)[1]);
  if (c.has(mask)) c.require_shape(mask, expected, "the mask");
  expected[1] = expected[1] * (rank - 2);
  c.require_shape(offsets, expected, "the offsets");
  return shape;
}

void deform_conv_shapes(Inference& c) {
  c.set_shape(deformed_shape(c, c.shape(1), 2, 4));
  if (c.has(3)) c.require_shape(3, {c.shape(1)[0]}, "the bias");
}

void deformed_patches_shapes(Inference& c) {
  const int64_t rank = c.rank(0);
  require(rank <= 8, "expected at most 6 spatial axes, got shape {}", c.shape(0));
  const Dims weights = c.elements(2).value_or(unknown_dims(rank));
  const Dims shape = deformed_shape(c, weights, 1, 3);
  c.set_shape({shape[0], c.shape(0)[1] * product(weights, 2, rank), product(shape, 2, rank)});
}

Values deform_conv(Builder& b, const Node& node) {
  const Expr w = b(node.input(1));
  const Expr offsets = b(node.input(2));
  const Expr patches =
      b.op(kDeformedPatches, {node.input(0), offsets, w.dims(), node.input(4)}, node.attributes());
  const Expr y = b.op("Conv", {patches, w.then("Flatten").unsqueeze({2}), node.input(3)},
                      {{"group", node.integer("group")}});
  return {y.reshape_to(b.concat({y.dims(0, 2), offsets.dims(2)}))};
}

}  // namespace

void define_deform_conv(OpRegistry& ops) {
  const Attributes deformed = convolution_attributes({Attribute("offset_group", 1)});
  ops.add({.name = "DeformConv",
           .since = 19,
           .signature = "T:float, T, T, T?, T? -> T",
           .attributes = deformed,
           .shapes = deform_conv_shapes,
           .decompose = deform_conv});
  ops.add({.name = kDeformedPatches,
           .signature = "T:float, T, #int64, T? -> T",
           .attributes = deformed,
           .shapes = deformed_patches_shapes});
}

}  // namespace onward::ops
