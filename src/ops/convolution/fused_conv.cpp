// A convolution with a residual and an activation folded in, as a macro.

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

}  // namespace

void define_fused_conv(OpRegistry& ops) {
  add_macro(ops, "com.microsoft.FusedConv", "T:float, T, T?, T? -> T",
            convolution_attributes({"activation", "activation_params"}), fused_conv);
}

}  // namespace onward::ops
