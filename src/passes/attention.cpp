// Recognising attention, by what it computes: the rule starts at the second product and walks back.

#include "ops/attention/attention.h"

#include <cmath>

#include "graph/pattern.h"
#include "ops/linear/matmul.h"
#include "ops/random/dropout.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  Value* bias = nullptr;
  /// This Where replaces masked scores. It becomes part of the bias.
  const Node* mask = nullptr;
  int kept_input = 0;
  bool bias_after_mask = false;
};

/// Looks through multiplications and divisions by a constant, gathering them in `scale`.
Value* without_scaling(Value* value, double& scale) {
  static const Pattern x = Pattern::any();
  static const Pattern factor = Pattern::scalar();
  static const Pattern divisor = Pattern::scalar();
  static const Pattern sought = one_of({x * factor, x / divisor});
  while (const Match found = match(sought, value)) {
    scale *= found[factor] != nullptr ? *found[factor]->scalar() : 1 / *found[divisor]->scalar();
    value = found[x];
  }
  return value;
}

/// Takes `value` apart into a scaled product, plus at most one bias and one mask.
bool parse_scores(Value* value, Scores& scores) {
  if (!has_one_reader(*value)) return false;
  Scores found = scores;
  if (const Node* product = without_scaling(value, found.scale)->produced_by("MatMul")) {
    found.product = product;
    scores = found;
    return has_one_reader(*product->output());
  }
  const Node* add = scores.bias == nullptr ? value->produced_by("Add") : nullptr;
  const Node* where = scores.mask == nullptr ? value->produced_by("Where") : nullptr;
  for (const int i : {0, 1}) {
    found = scores;
    Value* rest = nullptr;
    if (add != nullptr) {
      rest = add->input(i);
      found.bias = add->input(1 - i);
    } else if (where != nullptr && where->input(2 - i)->scalar()) {
      rest = where->input(1 + i);
      found.mask = where;
      found.kept_input = 1 + i;
      found.bias_after_mask = scores.bias != nullptr;
    }
    if (rest != nullptr && parse_scores(rest, found)) {
      scores = found;
      return true;
    }
  }
  return false;
}

Value* build_bias(Builder& b, const Scores& scores) {
  if (scores.mask == nullptr) return scores.bias;
  Values inputs = scores.mask->inputs();
  Value*& kept = inputs[scores.kept_input];
  kept = scores.bias != nullptr && !scores.bias_after_mask ? scores.bias : b(kept).like(0);
  const Expr masked = b.op("Where", inputs);
  return scores.bias_after_mask ? masked + b(scores.bias) : masked;
}

Value* kept_scores(Builder& b, const Scores& scores) {
  if (scores.mask == nullptr) return nullptr;
  const Expr condition = b(scores.mask->input(0));
  return scores.kept_input == 1 ? condition : condition.then("Not");
}

/// PyTorch's exporter transposes the keys between two Reshapes. If there are no heads, the second
/// copies another size in their place, and so the two cannot be removed in general. Here that size
/// would clash with the queries' lack of heads, so they can.
Value* without_views(Builder& b, Value* k, const Value& q) {
  const auto found = as_transpose_between_views(*k);
  if (!found || k->rank() != 4 || q.rank() != 4) return k;
  const Value& merged = *k->producer()->input(0);
  Dims shape = permute(found->source->shape(), found->permutation);
  if (merged.rank() < 2 || !(merged.dim(1) - 2).is_nonnegative() || shape[1] != q.dim(1)) return k;
  shape[1] = nonzero_or(shape[1], merged.dim(1));
  return shape == k->shape() ? b(found->source).transpose(found->permutation) : k;
}

Replacement find_attention(Builder& b, const Node& node) {
  static const Pattern logits = Pattern::any();
  static const Pattern softmax = call("Softmax", {logits}).where([](const Value& value) {
    const int64_t axis = value.producer()->integer("axis");
    return axis == -1 || (value.rank() > 0 && axis == value.rank() - 1);
  });
  static const Pattern guarded = call("Where", {call("IsNaN", {softmax}), 0, softmax});
  // The standard's own Attention spells out in this way a query that is masked throughout.
  static const Pattern is_blind = Pattern::any().where(
      [](const Value& value) { return value.rank() > 0 && value.dim(-1) == 1; });
  static const Pattern blinded = call("Where", {is_blind, 0, softmax.where(has_one_reader)});
  static const Pattern whole = one_of({softmax, guarded, blinded}).where(has_one_reader);
  static const Pattern key = Pattern::any();
  static const Pattern dropped = call(ops::kKeyedDropout, {whole, key}).where(has_one_reader);
  static const Pattern weights = one_of({whole, dropped});

  const int64_t rank = node.output()->rank();
  if ((rank != 3 && rank != 4) || !is_fusable_float(*node.output())) return {};
  const Match found = match(weights, node.input(0));
  Scores scores;
  if (!found || !parse_scores(found[logits], scores)) return {};
  Value* q = without_scaling(scores.product->input(0), scores.scale);
  Value* k = without_scaling(scores.product->input(1), scores.scale);
  Value* v = node.input(1);
  if (q->rank() < 2 || k->rank() < 2 || v->rank() < 2) return {};
  if (!std::isnormal(static_cast<float>(scores.scale))) return {};

  const auto with_four_axes = [&](Expr x) { return x.unsqueeze(iota(0, 4 - x->rank())); };
  const Expr keys = b(without_views(b, k, *q)).transpose(ops::swap_last_axes(k->rank()));
  const Expr result = b.op(
      ops::kScaledAttention,
      {with_four_axes(b(q)), with_four_axes(keys), with_four_axes(b(v)), build_bias(b, scores),
       kept_scores(b, scores), found[key]},
      {{"scale", scores.scale},
       {"zero_nan_rows", found[guarded] != nullptr},
       {"dropout", found[dropped] != nullptr ? found[dropped]->producer()->real("ratio") : 0}});
  const Expr y = result.squeeze(iota(0, 4 - rank));
  return found[is_blind] != nullptr ? b.where(found[is_blind], y.like(0), y) : y;
}

}  // namespace

Rules attention_rules() { return {{"find_attention", {"MatMul"}, find_attention}}; }

}  // namespace onward
