// Convolutions with more folded in: a residual and an activation, or the state of a causal one.
// Each is a macro.

#include "ops/convolution/convolution.h"
#include "ops/elementwise/activations.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

Values fused_conv(Builder& b, const Node& node) {
  const Expr y =
      b.op("Conv", {node.input(0), node.input(1), node.input(2)}, without_activation(node));
  return {activate(plus(y, node.input(3)), node)};
}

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
  // This computes one more window than is wanted, so that there is one even for an empty input.
  const Expr convolved =
      b.op("Conv", {whole, weights, node.input(2)},
           {{"group", channels.value()}, {"dilations", Ints{dilation}}, {"pads", Ints{0, 1}}});
  const Expr y = slice_between(convolved, 2, b.ints({0}), x.dim(2));
  return {node.choice("activation", {"none", "silu", "swish"}) == 0 ? y : y.then("Swish"),
          slice_between(whole, 2, x.dim(2), b.ints({INT64_MAX}))};
}

}  // namespace

void define_fused_conv(OpRegistry& ops) {
  add_macro(ops, "com.microsoft.FusedConv", "T:float, T, T?, T? -> T",
            convolution_attributes({"activation", "activation_params"}), fused_conv);
  add_macro(ops, "CausalConvWithState", "T:float, T, T?, T? -> T, T",
            {{"activation", "none"}, {"dilation", 1}}, causal_conv);
}

}  // namespace onward::ops
