// Depthwise convolutions that see no later column, and carry the last columns as their state.

#include "ops/attention/recurrent_state.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

void causal_conv_shapes(Inference& c) {
  c.require_rank(0, 3, "the input");
  c.require_rank(1, 3, "the weights");
  c.require_rank(kStateInput, 3, "the state");
  const Dims& x = c.shape(0);
  const Dim taps = c.shape(1)[2];
  const Dim rows = c.node.is(kCausalConv) ? x[0] : c.shape(kStateInput)[0];
  const int64_t dilation = c.node.integer("dilation");
  require(dilation > 0 && dilation <= INT32_MAX, "expected 'dilation' to be above 0, got {}",
          dilation);
  c.require_shape(1, {x[1], 1, taps}, "the weights");
  if (c.has(2)) c.require_shape(2, {x[1]}, "the bias");
  c.require_shape(kStateInput, {rows, x[1], (taps - 1) * dilation}, "the state");
  c.set_shape(x);
  c.set_shape(c.shape(kStateInput), 1);
}

Values decompose_causal_conv(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr whole = b.concat({node.input(kStateInput), x}, 2);
  // This computes one more window than is wanted, so that there is one even for an empty input.
  const Expr convolved = b.op("Conv", {whole, node.input(1), node.input(2)},
                              {{"group", node.input(1)->dim(0).value()},
                               {"dilations", Ints{node.integer("dilation")}},
                               {"pads", Ints{0, 1}}});
  return {slice_between(convolved, 2, b.ints({0}), x.dim(2)),
          slice_between(whole, 2, x.dim(2), b.ints({INT64_MAX}))};
}

Values causal_conv_with_state(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 3);
  const Expr weights = with_rank(b(node.input(1)), 3);
  const int64_t dilation = node.integer("dilation");
  if (!weights->dim(0).is_constant()) {
    fail(ErrorCode::kNotImplemented, "the weights' shape must be known when the model loads");
  }
  Value* given = node.input(kStateInput);
  const Expr past =
      given != nullptr
          ? with_rank(b(given), 3)
          : filled(b, x->dtype(), 0, {x.dims(0, 2), (weights.dim(2) - 1) * b.integer(dilation)});
  Values results =
      b.node(kCausalConv, {x, weights, node.input(2), past}, {{"dilation", dilation}}, 2);
  if (node.choice("activation", {"none", "silu", "swish"}) > 0)
    results[0] = b(results[0]).then("Swish");
  return results;
}

Values contrib_causal_conv(Builder& b, const Node& node) {
  refuse(node.integer("ndim") != 1, "an 'ndim' above 1");
  refuse(node.flag("state_window"), "'state_window'");
  refuse(node.flag("channels_last"), "'channels_last'");
  return causal_conv_with_state(b, node);
}

}  // namespace

void define_causal_conv(OpRegistry& ops) {
  const Attribute dilation = {"dilation", 1};
  ops.add({.name = kCausalConv,
           .signature = "T:float, T, T?, T -> T, T",
           .attributes = {dilation},
           .shapes = causal_conv_shapes,
           .decompose = decompose_causal_conv});
  ops.add({.name = kRaggedCausalConv,
           .signature = "T:float, T, T?, T, int64, int64 -> T, T",
           .attributes = {dilation},
           .shapes = causal_conv_shapes});
  const char* signature = "T:float, T, T?, T? -> T, T";
  add_macro(ops, "CausalConvWithState", signature, {{"activation", "none"}, dilation},
            causal_conv_with_state);
  add_macro(
      ops, "com.microsoft.CausalConvWithState", signature,
      {{"activation", "none"}, dilation, {"ndim", 1}, {"state_window", 0}, {"channels_last", 0}},
      contrib_causal_conv);
}

}  // namespace onward::ops
