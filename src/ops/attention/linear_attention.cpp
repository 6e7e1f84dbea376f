// Linear attention, whose decomposition is a Loop over the tokens, and the gates around it.

#include "ops/attention/heads.h"
#include "ops/attention/recurrent_state.h"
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

/// Takes the inputs of kLinearRecurrence, and gives its outputs and then perhaps each token's
/// state.
Values loop_over_tokens(Builder& b, const Values& inputs, bool wants_states) {
  Values captures;
  for (const size_t i : {0, 1, 2, 4, 5}) {
    Value* x = i < inputs.size() ? inputs[i] : nullptr;
    if (x != nullptr) x = (i == 5 ? b(x).unsqueeze({3}) : b(x)).transpose({0, 2, 1, 3});
    captures.push_back(x);
  }
  const Expr q = b(inputs[0]);
  const Expr initial = b(inputs[kStateInput]);
  const Values results = build_loop(b, q.dim(1), {initial}, captures, [&](auto&&... arguments) {
    Values step = linear_attention_step(arguments...);
    step.resize(wants_states ? 3 : 2);
    return step;
  });

  // The reshapes also tell later nodes the shapes, which a loop's carried values hide.
  const Expr y = b(results[1]).reshape_to(b.concat({q.dim(1), q.dim(0), q.dim(2), initial.dim(3)}));
  Values outputs = {y.transpose({1, 0, 2, 3}), b(results[0]).reshape_to(initial.dims())};
  if (wants_states) {
    const Expr states = b(results[2]).reshape_to(b.concat({q.dim(1), initial.dims()}));
    outputs.push_back(states.transpose({1, 0, 2, 3, 4}));
  }
  return outputs;
}

void linear_recurrence_shapes(Inference& c) {
  for (const size_t i : {0, 1, 2, 3}) c.require_rank(i, 4, "each of Q, K, V and the state");
  const Dims& q = c.shape(0);
  const Dims& state = c.shape(kStateInput);
  const Dim rows = c.node.is(kLinearRecurrence) ? q[0] : state[0];
  c.require_shape(kStateInput, {rows, state[1], q[3], state[3]}, "the state");
  c.require_shape(1, {q[0], q[1], state[1], state[2]}, "K");
  c.require_shape(2, {q[0], q[1], state[1], state[3]}, "V");
  if (q[2].is_constant() && state[1].is_constant()) {
    require(state[1].value() > 0 && q[2].value() % state[1].value() == 0,
            "expected the {} heads of Q to be a multiple of the state's {}", q[2], state[1]);
  }
  if (c.has(4)) {
    c.require_rank(4, 4, "the decay");
    c.require_shape(4, {q[0], q[1], state[1], c.shape(4)[3]}, "the decay");
    require_broadcasts_to(c, 4, c.shape(1), "the decay");
  }
  if (c.has(5)) {
    c.require_rank(5, 3, "beta");
    c.require_shape(5, {q[0], q[1], c.shape(5)[2]}, "beta");
    require_broadcasts_to(c, 5, {q[0], q[1], state[1]}, "beta");
  }
  c.set_shape({q[0], q[1], q[2], state[3]});
  c.set_shape(state, 1);
}

/// The state has `heads` heads, and Q or K may have fewer. Those of K are as deep as those of Q.
Values linear_attention(Builder& b, const Node& node, int64_t heads) {
  const int rule = node.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  require(
      (node.input(4) != nullptr) == (rule % 2 == 1) && (node.input(5) != nullptr) == (rule >= 2),
      "the inputs decay and beta do not suit the rule '{}'", node.string("update_rule"));
  const auto operand = [&](size_t i, int64_t count) {
    return by_heads(widened(b(node.input(i))), count);
  };
  const auto repeated = [&](Expr x) {
    if (x->dim(2).is_constant() && x->dim(2).value() >= heads) return x;
    const Expr count = x.dim(2).with("Max", b.ints({heads}));
    return x.unsqueeze({3})
        .with("Expand", b.concat({count / x.dim(2), b.ints({1})}))
        .reshape_to(b.concat({x.dims(0, 2), count, x.dim(3)}));
  };
  const auto [q, scale] =
      scaled_queries(repeated(operand(0, node.integer("q_num_heads"))), node.real("scale"));
  const Expr keys = with_rank(widened(b(node.input(1))), 3);
  const Expr k =
      repeated(keys.reshape_to(b.concat({keys.dims(0, 2), keys.dim(2) / q.dim(3), q.dim(3)})));
  const Expr v = operand(2, heads);
  Value* past = node.input(kStateInput);
  const Values inputs = {
      q,
      k,
      v,
      past != nullptr ? with_rank(b(past), 4).cast(k->dtype())
                      : filled(b, k->dtype(), 0, {k.dim(0), k.dims(2), v.dim(3)}),
      node.input(4) != nullptr ? static_cast<Value*>(operand(4, heads)) : nullptr,
      node.input(5) != nullptr ? static_cast<Value*>(with_rank(widened(b(node.input(5))), 3))
                               : nullptr};
  Values results = node.outputs().size() > 2 ? loop_over_tokens(b, inputs, true)
                                             : b.node(kLinearRecurrence, inputs, {}, 2);
  const DType dtype = node.input(0)->dtype();
  for (Value*& state : std::span(results).subspan(1))
    state = b(state).cast(past != nullptr ? past->dtype() : dtype);
  const Expr y = b(results[0]) * scale;
  results[0] = y.reshape_to(b.concat({y.dims(0, 2), y.dim(2) * y.dim(3)})).cast(dtype);
  return results;
}

Values standard_linear_attention(Builder& b, const Node& node) {
  return linear_attention(b, node,
                          node.integer(node.flag("v_num_heads") ? "v_num_heads" : "kv_num_heads"));
}

Values contrib_linear_attention(Builder& b, const Node& node) {
  refuse(node.flag("state_window"), "'state_window'");
  return linear_attention(b, node, node.integer("kv_num_heads"));
}

Values linear_attention_gate(Builder& b, const Node& node) {
  const Expr a = b(node.input(0));
  const Expr steps = (a.cast(DType::kFloat32) + b(node.input(1))).then("Softplus");
  Values results = {(steps * b(node.input(2))).cast(a->dtype())};
  if (node.input(3) != nullptr) results.push_back(b(node.input(3)).then("Sigmoid"));
  return results;
}

}  // namespace

void define_linear_attention(OpRegistry& ops) {
  ops.add({.name = kLinearRecurrence,
           .signature = "T:float, T, T, T, T?, T? -> T, T",
           .shapes = linear_recurrence_shapes,
           .decompose = [](Builder& b, const Node& node) {
             return loop_over_tokens(b, node.inputs(), false);
           }});
  ops.add({.name = kRaggedLinearRecurrence,
           .signature = "T:float, T, T, T, T?, T?, int64, int64 -> T, T",
           .shapes = linear_recurrence_shapes});
  const auto attributes = [](const char* own) -> Attributes {
    return {"chunk_size", "kv_num_heads",  "q_num_heads",
            {own, 0},     {"scale", 0.0F}, {"update_rule", "gated_delta"}};
  };
  add_macro(ops, "LinearAttention", "T:float, T, T, float?, T?, T? -> T, *, *",
            attributes("v_num_heads"), standard_linear_attention);
  add_macro(ops, "com.microsoft.LinearAttention", "T:float, T, T, float?, T?, T? -> T, *",
            attributes("state_window"), contrib_linear_attention);
  add_macro(ops, "com.microsoft.LinearAttentionGate", "T:float, float32, float32, T? -> T, T", {},
            linear_attention_gate);
}

}  // namespace onward::ops
