// The gradient of a product with block-quantized weights, which stay frozen.

#include "ops/quantized/block_quantization.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

/// The forward pass keeps its fast kernel, and the weights exist as floats for this product alone.
void quantized_product(const Backward& g) {
  g.give(0, g.dy().with("MatMul", ops::dequantized_weights(g.b, g.node)));
  g.give_summed(ops::kNBitsBias, g.dy());
}

bool has_frozen_weights(const Node& node, Gradient::OnPath is_on_path) {
  const Value* bias = node.input(ops::kNBitsBias);
  return !is_on_path(node.input(ops::kNBitsScales)) && !is_on_path(node.input(ops::kNBitsZeros)) &&
         (bias == nullptr || bias->rank() == 1);
}

}  // namespace

void add_quantized_gradients(Gradients& gradients) {
  gradients[ops::kMatMulNBits] = {quantized_product, has_frozen_weights};
}

}  // namespace onward::training
