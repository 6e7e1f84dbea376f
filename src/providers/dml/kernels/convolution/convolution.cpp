// Conv, alone or with an activation.

#include "providers/dml/kernels/convolution/window.h"
#include "providers/dml/kernels/elementwise/activations.h"
#include "providers/dml/kernels/fused.h"

namespace onward::dml {
namespace {

using enum OperatorType;

void convolution(Task& t) {
  const Window w(t, ops::spatial(t.s.shape(1)));
  Shape bias(w.sizes.size() + 2, 1);
  bias[1] = t.s.shape(1)[0];
  const OperatorDesc* activation = fused_activation(t);
  t.description.add<kConvolution>(
      t.input(0, as_image(t.s.shape())), t.weight(1, as_image(t.s.shape(1))), t.weight(2, bias),
      t.output(0, as_image(t.s.out_shape())), ConvolutionMode::kCrossCorrelation,
      ConvolutionDirection::kForward, std::ssize(w.sizes), w.strides, w.dilations, w.starts, w.ends,
      Ints(w.sizes.size()), t.node.integer("group"), activation);
}

}  // namespace

void add_convolution(OperatorTable& table) {
  table.add("Conv", kFloats, convolution, is_image);
  table.add(kFusedConv, kFloats, convolution);
}

}  // namespace onward::dml
