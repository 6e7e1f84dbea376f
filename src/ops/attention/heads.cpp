#include "ops/attention/heads.h"

#include <cmath>

#include "base/error.h"
#include "ops/decomposition.h"

namespace onward::ops {

bool has_merged_heads(const Value& x, bool is_head_count_given) {
  return is_head_count_given ? x.shape().size() == 3 : x.rank() == 3;
}

Expr by_heads(Expr x, int64_t heads) {
  require(heads > 0, "expected a positive number of heads, got {}", heads);
  Builder& b = x.builder();
  x = with_rank(x, 3);
  const Expr count = b.ints({heads});
  return x.reshape_to(b.concat({x.dims(0, 2), count, x.dim(2) / count}));
}

Expr split_heads(Expr x, int64_t heads) { return by_heads(x, heads).transpose({0, 2, 1, 3}); }

Expr merge_heads(Expr x) {
  const Expr shape = x.builder().concat({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
  return x.transpose({0, 2, 1, 3}).reshape_to(shape);
}

Expr repeat_heads(Expr x, Expr like) {
  if (x->dim(1) == like->dim(1)) return x;
  Builder& b = x.builder();
  const Expr repeats = b.concat({like.dim(1) / x.dim(1), b.ints({1, 1})});
  return x.unsqueeze({2})
      .with("Expand", repeats)
      .reshape_to(b.concat({x.dim(0), like.dim(1), x.dims(2)}));
}

Expr mask_to_bias(Expr allowed, DType dtype, double fill) {
  Builder& b = allowed.builder();
  return b.where(allowed, b.scalar(dtype, 0), b.scalar(dtype, fill));
}

Value* add_biases(Builder& b, Value* first, Value* second) {
  if (first == nullptr || second == nullptr) return first != nullptr ? first : second;
  return b(first) + b(second);
}

Expr nan_to_zero(Expr weights) {
  return weights.builder().where(weights.then("IsNaN"), weights.like(0), weights);
}

Expr key_distances(Expr q, Expr k) {
  return positions(q.dim(2)).unsqueeze({1}) - positions(k.dim(2));
}

std::pair<Expr, double> scaled_queries(Expr q, double scale) {
  if (scale != 0) return {q, scale};
  if (const Dim depth = q->dim(-1); depth.is_constant()) return {q, 1 / std::sqrt(depth.value())};
  return {(widened(q) / q.dim(-1).cast(widened(q)->dtype()).then("Sqrt")).cast(q->dtype()), 1};
}

}  // namespace onward::ops
