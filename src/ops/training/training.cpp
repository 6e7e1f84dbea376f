#include "ops/training/training.h"

#include "ops/families.h"

namespace onward::ops {
namespace {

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
  ops.add({.name = kKnownGradient,
           .signature = "T:float, U:float, U -> T",
           .shapes = same_shape,
           .decompose = first_input});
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
