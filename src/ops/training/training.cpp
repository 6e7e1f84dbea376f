#include "ops/training/training.h"

#include "ops/random/dropout.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

Values keyed_dropout(Builder& b, const Node& node) {
  using namespace dropout_hash;
  const Expr x = b(node.input(0));
  const double ratio = node.real("ratio");
  const auto key = [&](int64_t i) { return gather(b(node.input(1)), b.integer(i)); };
  const auto folded = [&](Expr h, int bits) {
    return h.with("BitwiseXor", b.op("BitShift", {h, h.like(bits)}, {{"direction", "RIGHT"}}));
  };
  Expr h = (positions(x.then("Size")).cast(DType::kUInt32) + key(0)) * kFirst;
  h = folded(folded(h, 16).with("BitwiseXor", key(1)) * kSecond, 15) * kThird;
  const Expr kept = h.with("GreaterOrEqual", h.like(ratio * 0x1p32)).reshape_to(x.dims());
  return {b.where(kept, x * (1 / (1 - ratio)), x.like(0))};
}

void expected_shape(Inference& c) {
  const auto shape = c.elements(1);
  if (shape && c.in(0).shape) c.require_shape(0, *shape, c.node.string("role"));
  c.out().shape = shape ? shape : c.in(0).shape;
}

Values first_input(Builder&, const Node& node) { return {node.input(0)}; }

}  // namespace

void define_training(OpRegistry& ops) {
  ops.add({.name = kStopGradient,
           .signature = "T -> T",
           .shapes = same_shape,
           .decompose = first_input});
  ops.add(
      {.name = kRandomKey, .signature = "-> uint32", .traits = kEffect, .shapes = [](Inference& c) {
         c.set_shape({2});
       }});
  ops.add({.name = kKeyedDropout,
           .signature = "T:float, uint32 -> T",
           .attributes = {"ratio"},
           .shapes = same_shape,
           .decompose = keyed_dropout});
  ops.add({.name = kRoundTo,
           .signature = "T:float -> T",
           .attributes = {"to"},
           .traits = kElementwise,
           .shapes = same_shape,
           .decompose = [](Builder& b, const Node& node) -> Values {
             return {b(node.input(0)).cast(node.dtype("to")).cast(node.output()->dtype())};
           }});
  ops.add({.name = kExpectShape,
           .signature = "T, #int64 -> T",
           .attributes = {"role"},
           .traits = kView | kAnyRank,
           .shapes = expected_shape,
           .decompose = first_input});
  ops.add({.name = kRequire,
           .signature = "bool, int64 -> bool",
           .attributes = {"message"},
           .traits = kEffect,
           .shapes = [](Inference& c) {
             c.require_rank(0, 0, "the condition");
             c.require_rank(1, 0, "the number");
             c.set_shape({});
           }});
}

}  // namespace onward::ops
