// Attention.

#include "ops/attention/attention.h"

#include <array>
#include <cmath>

#include "ops/attention/causal_attention.h"
#include "ops/attention/heads.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"
#include "ops/random/dropout.h"

namespace onward::ops {

Dims attention_shape(const Dims& q, const Dims& k, const Dims& v, const Dims& bias) {
  require(q.size() == 4 && k.size() == 4 && v.size() == 4 && bias.size() <= 4,
          "expected Q, K and V of rank 4, got shapes {}, {} and {}", q, k, v);
  const Dims scores = matmul_shape(q, {k[0], k[1], k[3], k[2]});
  return matmul_shape(broadcast(scores, bias), v);
}

namespace {

Expr scaled_and_kept(const Node& node, Expr scores) {
  if (node.real("scale") != 1) scores = scores * node.real("scale");
  if (node.input(4) == nullptr) return scores;
  return scores.builder().where(node.input(4), scores, scores.like(0));
}

Expr transposed(Expr x) { return x.transpose({0, 1, 3, 2}); }

/// Scores may overflow a float16, and would lose the digits that the softmax magnifies.
Expr softmax_weights(Builder& b, const Node& node) {
  const auto operand = [&](size_t i) { return widened(b(node.input(i))); };
  Expr scores = scaled_and_kept(node, operand(0).with("MatMul", transposed(operand(1))));
  if (node.input(3) != nullptr) scores = scores + operand(3);
  const Expr weights = scores.then("Softmax");
  return node.flag("zero_nan_rows") ? nan_to_zero(weights) : weights;
}

Expr dropped(const Node& node, Expr weights) {
  Value* key = node.input(kAttentionKeyInput);
  if (key == nullptr) return weights;
  return weights.builder().op(kKeyedDropout, {weights, key}, {{"ratio", node.real("dropout")}});
}

Values decompose_scaled_attention(Builder& b, const Node& node) {
  const Expr v = b(node.input(2));
  return {dropped(node, softmax_weights(b, node)).with("MatMul", widened(v)).cast(v->dtype())};
}

Values decompose_attention_gradient(Builder& b, const Node& node) {
  const Expr dy = b(node.input(kAttentionDyInput));
  const Expr weights = softmax_weights(b, node).cast(dy->dtype());
  const Expr kept = dropped(node, weights);
  const Expr shares = kept * dy.with("MatMul", transposed(b(node.input(2))));
  const Expr dlogits = shares - weights * shares.reduce("ReduceSum", {3});
  const Expr dscores = scaled_and_kept(node, dlogits);
  return {dscores.with("MatMul", node.input(1)), transposed(dscores).with("MatMul", node.input(0)),
          transposed(kept).with("MatMul", dy), dlogits};
}

Dims result_shape(const Inference& c) {
  return attention_shape(c.shape(0), c.shape(1), c.shape(2), c.has(3) ? c.shape(3) : Dims());
}

void attention_gradient_shapes(Inference& c) {
  const Dims y = result_shape(c);
  c.require_shape(kAttentionDyInput, y, "dy");
  for (const size_t i : {0, 1, 2}) c.set_shape({y[0], y[1], c.shape(i)[2], c.shape(i)[3]}, i);
  c.set_shape({y[0], y[1], y[2], c.shape(2)[2]}, 3);
}

/// Returns Attention's mask as a bias over all the keys. Keys beyond its end are masked.
Expr mask_bias(Expr mask, Expr k) {
  Builder& b = mask.builder();
  const DType dtype = k->dtype();
  const Expr bias =
      mask->dtype() == DType::kBool ? mask_to_bias(mask, dtype, -HUGE_VAL) : mask.cast(dtype);
  if (mask->dim(-1) == k->dim(2)) return bias;
  const Expr missing = (k.dim(2) - mask.dim(-1)).with("Max", b.integer(0));
  return b.op("Pad", {bias, b.concat({b.ints({0}), missing}), bias.like(-HUGE_VAL), b.ints({-1})});
}

int64_t right_window(const Node& node) {
  return node.flag("is_causal") ? 0 : node.integer("right_window_size");
}

/// Returns all that Attention adds to its scores, or null. `k` includes the past.
Value* attention_bias(Builder& b, const Node& node, Expr q, Expr k) {
  Value* bias =
      node.input(3) != nullptr ? mask_bias(b(node.input(3)), k) : static_cast<Value*>(nullptr);
  const auto restrict_to = [&](Expr allowed) {
    bias = add_biases(b, bias, mask_to_bias(allowed, k->dtype(), -HUGE_VAL));
  };
  Expr distances = key_distances(q, k);
  if (node.input(4) != nullptr) distances = distances + b(node.input(4)).dim(2);
  if (node.input(6) != nullptr) {
    const Expr lengths = b(node.input(6)).reshape({-1, 1, 1, 1});
    distances = distances + (lengths - q.dim(2));
    restrict_to(positions(k.dim(2)).with("Less", lengths));
  }
  const int64_t left = node.integer("left_window_size");
  const int64_t right = right_window(node);
  if (left >= 0) restrict_to(distances.with("LessOrEqual", b.integer(left)));
  if (right >= 0) restrict_to(distances.with("GreaterOrEqual", b.integer(-right)));
  return bias;
}

/// Spells attention out, for when the scores are changed or wanted. Returns Y, and the scores in
/// the form that the node asks for.
Values attend_in_steps(const Node& node, Expr scores, Value* bias, Expr v) {
  Builder& b = v.builder();
  const double cap = node.real("softcap");
  const Expr capped = cap > 0 ? (scores / cap).then("Tanh") * cap : scores;
  const Expr biased = bias != nullptr ? capped + b(bias) : capped;
  const Expr weights = nan_to_zero(biased.then("Softmax"));
  const int64_t mode = node.integer("qk_matmul_output_mode");
  require(mode >= 0 && mode <= 3, "expected 'qk_matmul_output_mode' to be 0 to 3, got {}", mode);
  return {weights.with("MatMul", v), std::array{scores, capped, biased, weights}[mode]};
}

/// Builds attention with a mask of queries by keys, if it needs any. Returns Y, and perhaps the
/// scores.
Values attend_with_bias(const Node& node, Expr q, Expr k, Expr v, double scale) {
  Builder& b = q.builder();
  k = repeat_heads(k, q);
  v = repeat_heads(v, q);
  Value* bias = attention_bias(b, node, q, k);
  if (node.real("softcap") <= 0 && node.outputs().size() <= 3)
    return {b.op(kScaledAttention, {q, k, v, bias}, {{"scale", scale}, {"zero_nan_rows", 1}})};
  const Expr scores = widened(q.with("MatMul", k.transpose({0, 1, 3, 2}))) * scale;
  return attend_in_steps(node, scores, bias ? widened(b(bias)) : bias, widened(v));
}

/// Returns whether the keys that a query sees end at its own, and depend on nothing but its
/// position.
bool is_plainly_causal(const Node& node, Expr k, Expr v) {
  return right_window(node) == 0 && node.input(3) == nullptr && node.input(6) == nullptr &&
         node.outputs().size() <= 3 && k->dim(1) == v->dim(1) && k->dim(3) == v->dim(3);
}

/// It needs no mask, and no copies of shared heads.
Values attend_causally(const Node& node, Expr q, Expr k, Expr v, double scale) {
  Builder& b = q.builder();
  const Ints swap = {0, 2, 1, 3};
  const Expr past = node.input(4) != nullptr ? b(node.input(4)).dim(2) : b.ints({0});
  const int64_t left = node.integer("left_window_size");
  return {b.op(kCausalAttention, {q.transpose(swap), k, v, past.with("Expand", q.dim(0))},
               {{"scale", scale},
                {"softcap", node.real("softcap")},
                {"window", left < INT64_MAX ? left + 1 : 0},
                {"zero_nan_rows", 1}})
              .transpose(swap)};
}

Values expand_attention(Builder& b, const Node& node) {
  const bool is_flat = has_merged_heads(*node.input(0), node.has("q_num_heads"));
  const auto heads_of = [&](size_t i, const char* count) {
    return is_flat ? split_heads(b(node.input(i)), node.integer(count))
                   : with_rank(b(node.input(i)), 4);
  };
  require((node.input(4) == nullptr) == (node.input(5) == nullptr),
          "expected both past_key and past_value, or neither");
  require(node.integer("left_window_size") >= -1 && right_window(node) >= -1,
          "expected each window size to be -1 or more");
  const Expr q = heads_of(0, "q_num_heads");
  Expr present_k = heads_of(1, "kv_num_heads");
  Expr present_v = heads_of(2, "kv_num_heads");
  if (node.input(4) != nullptr) {
    present_k = b.concat({with_rank(b(node.input(4)), 4), present_k}, 2);
    present_v = b.concat({with_rank(b(node.input(5)), 4), present_v}, 2);
  }
  // The softmax is never taken in less than float32, so only float64 is a request for more.
  const bool wants_double =
      node.has("softmax_precision") && node.dtype("softmax_precision") == DType::kFloat64;
  const DType dtype = wants_double ? DType::kFloat64 : q->dtype();
  const auto [queries, scale] =
      scaled_queries(q.cast(dtype), node.has("scale") ? node.real("scale") : 0);
  const auto attend =
      is_plainly_causal(node, present_k, present_v) ? attend_causally : attend_with_bias;
  const Values results = attend(node, queries, present_k.cast(dtype), present_v.cast(dtype), scale);
  const Expr y = b(results[0]).cast(q->dtype());
  Values outputs = {is_flat ? merge_heads(y) : y, present_k, present_v, nullptr};
  if (results.size() > 1) outputs[3] = b(results[1]).cast(q->dtype());
  return outputs;
}

DType flex_precision(const Node& node, DType input) {
  if (node.has("softmax_precision")) return node.dtype("softmax_precision");
  return input == DType::kFloat64 ? input : DType::kFloat32;
}

Values expand_flex_attention(Builder& b, const Node& node) {
  const DType dtype = flex_precision(node, node.input(0)->dtype());
  const auto operand = [&](size_t i) { return with_rank(b(node.input(i)), 4).cast(dtype); };
  const auto modified = [&](Expr x, std::string_view name) {
    const auto it = std::ranges::find(node.subgraphs, name, &Subgraph::name);
    if (it == node.subgraphs.end()) return x;
    Values inputs = {x};
    inputs.insert(inputs.end(), node.inputs().end() - node.capture_count, node.inputs().end());
    const Values outputs = b.inline_graph(*it->graph, inputs);
    require(outputs.size() == 1, "expected '{}' to have one output", name);
    return b(outputs[0]);
  };
  const auto [q, scale] = scaled_queries(operand(0), node.has("scale") ? node.real("scale") : 0);
  const Expr scores = q.with("MatMul", repeat_heads(operand(1), q).transpose({0, 1, 3, 2})) * scale;
  const Expr weights = modified(modified(scores, "score_mod").then("Softmax"), "prob_mod");
  return {weights.with("MatMul", repeat_heads(operand(2), q)).cast(node.input(0)->dtype())};
}

}  // namespace

void define_attention(OpRegistry& ops) {
  const Attributes attributes = {{"scale", 1.0F}, {"zero_nan_rows", 0}, {"dropout", 0.0F}};
  ops.add({.name = kScaledAttention,
           .signature = "T:float, T, T, T?, bool?, uint32? -> T",
           .attributes = attributes,
           .shapes = [](Inference& c) { c.set_shape(result_shape(c)); },
           .decompose = decompose_scaled_attention});
  ops.add({.name = kAttentionGradient,
           .signature = "T:float, T, T, T?, bool?, uint32?, T -> T, T, T, T",
           .attributes = attributes,
           .shapes = attention_gradient_shapes,
           .decompose = decompose_attention_gradient});
  add_macro(ops, "Attention", "T:float, T, V:float, any?, T?, V?, int64? -> T, T, V, T",
            {{"is_causal", 0},
             "kv_num_heads",
             "q_num_heads",
             {"qk_matmul_output_mode", 0},
             "scale",
             {"softcap", 0.0F},
             "softmax_precision",
             {"left_window_size", -1},
             {"right_window_size", -1}},
            expand_attention);
  ops.add({.name = "ai.onnx.preview.FlexAttention",
           .signature = "T:float, T, T -> T",
           .attributes = {"scale", "softmax_precision"},
           .traits = kMacro,
           .subgraph_inputs = [](const Inference& c) -> std::vector<Facts> {
             require(c.has(0), "input 0 is required, but missing");
             return {{{flex_precision(c.node, c.dtype(0))}, unknown_dims(4)}};
           },
           .decompose = expand_flex_attention});
}

}  // namespace onward::ops
