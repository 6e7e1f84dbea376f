// Operators that sort or select by value.

#include "ops/families.h"

namespace onward::ops {
namespace {

void top_k_shapes(Inference& c) {
  Dims shape = c.shape(0);
  Dim& length = shape[resolve_axis(c.node.integer("axis"), c.rank(0))];
  const auto given = c.elements(1);
  require(!given || given->size() == 1, "expected K to be one number");
  const Dim k = given ? (*given)[0] : Dim::unknown();
  require(!(k - length - 1).is_nonnegative() && (!k.is_constant() || k.value() >= 0),
          "expected K to be from 0 to {}, got {}", length, k);
  length = k;
  c.set_shape(shape, 0);
  c.set_shape(shape, 1);
}

void unique_shapes(Inference& c) {
  const Dim count = Dim::unknown();
  for (const size_t i : {0, 1, 3}) c.set_shape({count}, i);
  c.set_shape(unknown_dims(1), 2);
  if (!c.node.has("axis")) return;
  c.out().shape = c.in(0).shape;
  if (c.in(0).shape) (*c.out().shape)[resolve_axis(c.node.integer("axis"), c.rank(0))] = count;
}

Values compress(Builder& b, const Node& node) {
  const Expr chosen = with_rank(b(node.input(1)), 1).then("NonZero").squeeze({0});
  const Expr x = b(node.input(0));
  return {node.has("axis") ? gather(x, chosen, node.integer("axis"))
                           : gather(x.reshape({-1}), chosen)};
}

}  // namespace

void define_searching(OpRegistry& ops) {
  ops.add({.name = "TopK",
           .since = 11,
           .signature = "T:number, #int64 -> T, int64",
           .attributes = {{"axis", -1}, {"largest", 1}, {"sorted", 1}},
           .shapes = top_k_shapes});
  ops.add({.name = "NonZero",
           .since = 9,
           .signature = "any -> int64",
           .traits = kDynamic | kAnyRank,
           .shapes = [](Inference& c) {
             c.set_shape({c.in(0).shape ? Dim(c.rank(0)) : Dim::unknown(), Dim::unknown()});
           }});
  ops.add({.name = "Unique",
           .since = 11,
           .signature = "T -> T, int64, int64, int64",
           .attributes = {"axis", {"sorted", 1}},
           .traits = kDynamic | kAnyRank,
           .shapes = unique_shapes});
  add_macro(ops, "Compress", "T, bool -> T", {"axis"}, compress);
}

}  // namespace onward::ops
