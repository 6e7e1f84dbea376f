// Attention.

#include "ops/attention.h"

#include "ops/families.h"
#include "ops/linear.h"

namespace onward::ops {

Dims attention_shape(const Dims& q, const Dims& k, const Dims& v, const Dims& bias) {
  require(q.size() == 4 && k.size() == 4 && v.size() == 4 && bias.size() <= 4,
          "expected Q, K and V of rank 4, got shapes {}, {} and {}", q, k, v);
  const Dims scores = matmul_shape(q, {k[0], k[1], k[3], k[2]});
  return matmul_shape(broadcast(scores, bias), v);
}

namespace {

Values decompose_scaled_attention(Builder& b, const Node& node) {
  Expr scores = b(node.input(0)).with("MatMul", b(node.input(1)).transpose({0, 1, 3, 2}));
  if (node.real("scale") != 1) scores = scores * node.real("scale");
  if (node.input(3) != nullptr) scores = scores + b(node.input(3));
  Expr weights = scores.then("Softmax");
  if (node.flag("zero_nan_rows"))
    weights = b.where(weights.then("IsNaN"), weights.like(0), weights);
  return {weights.with("MatMul", node.input(2))};
}

}  // namespace

void define_attention(OpRegistry& ops) {
  ops.add({.name = kScaledAttention,
           .signature = "T:float, T, T, T? -> T",
           .attributes = {{"scale", 1.0F}, {"zero_nan_rows", 0}},
           .shapes =
               [](Inference& c) {
                 c.set_shape(attention_shape(c.shape(0), c.shape(1), c.shape(2),
                                             c.has(3) ? c.shape(3) : Dims()));
               },
           .decompose = decompose_scaled_attention});
}

}  // namespace onward::ops
