#include "ops/random/token_choice.h"

#include <cmath>

#include "ops/families.h"

namespace onward::ops {
namespace {

void choice_shapes(Inference& c) {
  c.require_rank(0, 2, "the logits");
  const Dim rows = c.shape(0)[0];
  require(c.shape(0)[1] != 0, "expected logits for one token at least");
  c.require_shape(1, {rows, 5}, "the draws");
  c.require_shape(2, {rows, Dim::unknown(), 4}, "the edits");
  c.set_shape({rows});
}

/// An edit that names no token goes to a spare column. A NaN becomes minus infinity.
Expr edited_scores(Expr logits, Expr edits) {
  Builder& b = logits.builder();
  const auto field = [&](int64_t i) { return gather(edits, b.integer(i), 2); };
  const Expr given = field(0).cast(DType::kInt64);
  const Expr is_token =
      given.with("GreaterOrEqual", b.integer(0)).with("And", given.with("Less", logits.dim(1)));
  const Expr tokens = b.where(is_token, given, logits.dim(1));
  const Expr padded = logits.with("Pad", b.ints({0, 0, 0, 1}));
  const Expr old = b.op("GatherElements", {padded, tokens}, {{"axis", 1}}) + field(1);
  const Expr changed =
      b.where(old.with("Less", old.like(0)), old * field(2), old / field(2)) + field(3);
  const Expr scores =
      b.op("ScatterElements", {padded, tokens, changed}, {{"axis", 1}}).slice(1, 0, -1);
  return b.where(scores.then("IsNaN"), scores.like(-HUGE_VAL), scores);
}

/// Returns the position within whose weight each row's running sum reaches this share.
Expr crossing(Expr weights, Expr share) {
  const Expr sums = weights.with("CumSum", weights.builder().integer(1));
  const Expr is_short = sums.with("Less", share * sums.slice(1, -1, INT64_MAX));
  return is_short.with("Or", sums.with("Equal", sums.like(0)))
      .cast(DType::kInt64)
      .reduce("ReduceSum", {1});
}

Values choose_tokens(Builder& b, const Node& node) {
  const Expr scores = edited_scores(b(node.input(0)), b(node.input(2)));
  const auto field = [&](int64_t i) { return b(node.input(1)).slice(1, i, i + 1); };
  const auto only = [&](Expr condition, Expr x) { return b.where(condition, x, x.like(0)); };
  const Expr count = scores.dim(1);
  const Values sorted = b.node("TopK", {scores, count}, {}, 2);
  const Expr top = b(sorted[0]).slice(1, 0, 1);
  const auto weigh = [&](Expr x) {
    return b.where(x.with("Equal", top), x.like(1), ((x - top) / field(0)).then("Exp"));
  };
  const auto draw = [&](Expr weights) {
    return crossing(only(weights.with("GreaterOrEqual", field(3)), weights), field(4));
  };
  const Expr ranks = positions(count);
  const Expr given_k = field(1).cast(DType::kInt64);
  const Expr top_k = b.where(given_k.with("Greater", b.integer(0)), given_k, count);
  Expr weights = only(ranks.with("Less", top_k), weigh(b(sorted[0])));
  weights = only(ranks.with("LessOrEqual", crossing(weights, field(2))), weights);
  const Expr is_cut = top_k.with("Less", count).with("Or", field(2).with("Less", top.like(1)));
  const Expr tokens =
      b.where(is_cut, b.op("GatherElements", {sorted[1], draw(weights)}, {{"axis", 1}}),
              draw(weigh(scores)));
  return {b.where(top.with("Greater", top.like(-HUGE_VAL)), tokens, b.integer(-1)).squeeze({1})};
}

}  // namespace

void define_token_choice(OpRegistry& ops) {
  ops.add({.name = kChooseTokens,
           .signature = "float32, float32, float32 -> int64",
           .shapes = choice_shapes,
           .decompose = choose_tokens});
}

}  // namespace onward::ops
