// LinearAttention, as a Loop over the tokens.

#include "ops/attention/heads.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

/// Builds one step of LinearAttention. The captures are Q, K, V, the decay and beta, as [batch,
/// heads, length, depth]; the state is [batch, heads, key depth, value depth].
Values linear_attention_step(Builder& b, Expr trip, const Values& carried, const Values& captures) {
  const auto row = [&](size_t i) { return gather(b(captures[i]), trip.unsqueeze({0}), 2); };
  const Ints flip = {0, 1, 3, 2};
  Expr state = with_rank(b(carried[0]), 4);
  if (captures[3] != nullptr) state = state * row(3).then("Exp").transpose(flip);
  const Expr value =
      captures[4] != nullptr ? row(4) * (row(2) - row(1).with("MatMul", state)) : row(2);
  state = state + row(1).transpose(flip) * value;
  const Expr q = row(0);
  return {state, q.with("MatMul", repeat_heads(state, q)).squeeze({2}), state};
}

Values linear_attention(Builder& b, const Node& node) {
  const int rule = node.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  require(
      (node.input(4) != nullptr) == (rule % 2 == 1) && (node.input(5) != nullptr) == (rule >= 2),
      "the inputs decay and beta do not suit the rule '{}'", node.string("update_rule"));
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t heads = node.flag("v_num_heads") ? node.integer("v_num_heads") : key_heads;
  const auto operand = [&](size_t i, int64_t count) {
    return split_heads(widened(b(node.input(i))), count);
  };
  const Expr v = operand(2, heads);
  const Expr k = repeat_heads(operand(1, key_heads), v);
  auto [q, scale] = scaled_queries(operand(0, node.integer("q_num_heads")), node.real("scale"));
  if (node.flag("v_num_heads")) q = repeat_heads(q, v);
  Values captures = {q, k, v, nullptr, nullptr};
  if (node.input(4) != nullptr) captures[3] = operand(4, heads);
  if (node.input(5) != nullptr) {
    captures[4] = widened(b(node.input(5))).unsqueeze({3}).transpose({0, 2, 1, 3});
  }
  const Expr state_shape = b.concat({k.dims(0, 2), k.dim(3), v.dim(3)});
  const Expr initial = node.input(3) != nullptr
                           ? b(node.input(3)).cast(k->dtype()).reshape_to(state_shape)
                           : filled(b, k->dtype(), 0, {state_shape});
  const bool wants_states = node.outputs().size() > 2;
  const Values results = build_loop(b, q.dim(2), {initial}, captures, [&](auto&&... arguments) {
    Values step = linear_attention_step(arguments...);
    step.resize(wants_states ? 3 : 2);
    return step;
  });

  // The reshapes also tell later nodes the shapes, which a loop's carried values hide.
  const DType dtype = node.input(0)->dtype();
  const DType state_dtype = node.input(3) != nullptr ? node.input(3)->dtype() : dtype;
  const Expr y = b(results[1]).reshape_to(b.concat({q.dim(2), q.dim(0), q.dim(1) * v.dim(3)}));
  Values outputs = {(y.transpose({1, 0, 2}) * scale).cast(dtype), b(results[0]).cast(state_dtype)};
  if (wants_states) {
    const Expr states = b(results[2]).reshape_to(b.concat({q.dim(2), state_shape}));
    outputs.push_back(states.transpose({1, 0, 2, 3, 4}).cast(state_dtype));
  }
  return outputs;
}

}  // namespace

void define_linear_attention(OpRegistry& ops) {
  add_macro(ops, "LinearAttention", "T:float, T, T, float?, T?, T? -> T, *, *",
            {"chunk_size",
             "kv_num_heads",
             "q_num_heads",
             {"v_num_heads", 0},
             {"scale", 0.0F},
             {"update_rule", "gated_delta"}},
            linear_attention);
}

}  // namespace onward::ops
