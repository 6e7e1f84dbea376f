// The other building blocks of language models.

#include "ops/families.h"
#include "ops/attention/heads.h"

namespace onward::ops {
namespace {

Values causal_conv(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 3);
  const Expr weights = with_rank(b(node.input(1)), 3);
  const int64_t dilation = node.integer("dilation");
  const Dim channels = weights->dim(0);
  if (!channels.is_constant()) {
    fail(ErrorCode::kNotImplemented, "the weights' shape must be known when the model loads");
  }
  const Expr history = (weights.dim(2) - 1) * b.integer(dilation);
  const Expr state_shape = b.concat({x.dims(0, 2), history});
  const Expr past = node.input(3) != nullptr ? b(node.input(3)).reshape_to(state_shape)
                                             : filled(b, x->dtype(), 0, {state_shape});
  const Expr whole = b.concat({past, x}, 2);
  // One more window than is wanted, so that there is one even for an empty input.
  const Expr convolved =
      b.op("Conv", {whole, weights, node.input(2)},
           {{"group", channels.value()}, {"dilations", Ints{dilation}}, {"pads", Ints{0, 1}}});
  const Expr y = slice_between(convolved, 2, b.ints({0}), x.dim(2));
  return {node.choice("activation", {"none", "silu", "swish"}) == 0 ? y : y.then("Swish"),
          slice_between(whole, 2, x.dim(2), b.ints({INT64_MAX}))};
}

/// One step of LinearAttention. The captures are Q, K, V, the decay and beta, as
/// [batch, heads, length, depth]; the state is [batch, heads, key depth, value depth].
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

/// Each group multiplies the rows that chose it, so no weights are copied for each token.
Values grouped_matmul(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 2);
  const Expr weights =
      with_rank(b(node.input(1)), 3).transpose(node.flag("transB") ? Ints{0, 2, 1} : Ints{0, 1, 2});
  const Expr choices = with_rank(b(node.input(2)), 2);
  const Expr groups =
      gather(positions(weights.dim(0)), choices).reshape({-1});  // Checks the range.
  const Expr empty = filled(b, x->dtype(), 0, {groups.dim(0), weights.dim(2)});
  const auto step = [](Builder& inner, Expr group, const Values& carried,
                       const Values& in) -> Values {
    const Expr places = inner(in[2]).with("Equal", group).then("NonZero").squeeze({0});
    Expr y =
        gather(inner(in[0]), places / inner(in[3])).with("MatMul", gather(inner(in[1]), group));
    if (in[4] != nullptr) y = y + gather(inner(in[4]), group);
    return {inner.op("ScatterND", {carried[0], places.unsqueeze({1}), y})};
  };
  const Values results = build_loop(b, weights.dim(0), {empty},
                                    {x, weights, groups, choices.dim(1), node.input(3)}, step);
  return {b(results[0]).reshape_to(b.concat({choices.dims(), weights.dim(2)}))};
}

void tensor_scatter_shapes(Inference& c) {
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  require(axis > 0, "the sequence axis cannot be the batch axis");
  c.node.choice("mode", {"linear", "circular"});
  c.require_rank(1, c.rank(0), "the update");
  Dims shape = c.shape(0);
  shape[axis] = c.shape(1)[axis];
  c.require_shape(1, shape, "the update");
  if (c.has(2)) c.require_shape(2, {shape[0]}, "the write indices");
  same_shape(c);
}

/// Writes the update's rows into the cache, each sample's from its own position on.
Values tensor_scatter(Builder& b, const Node& node) {
  const Expr cache = b(node.input(0));
  const Expr update = b(node.input(1));
  const int64_t rank = std::ssize(cache->shape());
  const int64_t axis = resolve_axis(node.integer("axis"), rank);
  Expr places = positions(update.dim(axis)).unsqueeze(iota(1, rank - axis));
  if (node.input(2) != nullptr) places = places + b(node.input(2)).unsqueeze(iota(1, rank));
  if (node.choice("mode", {"linear", "circular"}) == 1)
    places = places.with("Mod", cache.dim(axis));
  return {b.op("ScatterElements", {cache, places.with("Expand", update.dims()), update},
               {{"axis", axis}})};
}

}  // namespace

void define_transformers(OpRegistry& ops) {
  add_macro(ops, "CausalConvWithState", "T:float, T, T?, T? -> T, T",
            {{"activation", "none"}, {"dilation", 1}}, causal_conv);
  add_macro(ops, "LinearAttention", "T:float, T, T, float?, T?, T? -> T, *, *",
            {"chunk_size",
             "kv_num_heads",
             "q_num_heads",
             {"v_num_heads", 0},
             {"scale", 0.0F},
             {"update_rule", "gated_delta"}},
            linear_attention);
  add_macro(ops, "GroupedMatMul", "T:float, T, index, T? -> T", {{"transB", 0}}, grouped_matmul);
  ops.add({.name = "TensorScatter",
           .since = 24,
           .signature = "T, T, int64? -> T",
           .attributes = {{"axis", -2}, {"mode", "linear"}},
           .shapes = tensor_scatter_shapes,
           .decompose = tensor_scatter});
  const auto add_gated = [&](const char* name, const char* gate, Attribute attribute) {
    add_macro(ops, name, "T:float, T -> T", {std::move(attribute)},
              [gate](Builder& b, const Node& node) -> Values {
                return {b.op(gate, {node.input(0)}, node.attributes()) * b(node.input(1))};
              });
  };
  add_gated("GeGLU", "Gelu", {"approximate", "none"});
  add_gated("SwiGLU", "Swish", {"alpha", 1.0F});
}

}  // namespace onward::ops
