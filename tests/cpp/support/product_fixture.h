// What the tests of matrix products, convolutions and pools share.
#pragma once

#include <cmath>

#include "support/kernel_fixture.h"

namespace onward::testing {

class WindowsAndEpilogues : public EachIsa {
 protected:
  using Array = reference::Array;

  /// Adds a random choice of bias, residual and activation to both `y` and its expected value.
  void add_epilogue(TestGraph& g, Expr& y, Array& expected, int64_t channel_axis) {
    Shape bias_shape(expected.shape.size() - channel_axis, 1);
    bias_shape[0] = expected.shape[channel_axis];
    if (random.flip()) {
      const Tensor bias = random.tensor(bias_shape);
      y = y + g.b.constant(bias);
      expected = zip(expected, bias, std::plus());
    }
    if (random.flip()) {
      Shape shape = expected.shape;
      if (random.between(0, 3) == 0) shape[0] = 1;  // It broadcasts, though that was not known.
      const Tensor residual = random.tensor(shape);
      y = y + g.input(residual).then("Neg");
      expected = zip(expected, residual, std::minus());
    }
    const int64_t activation = random.between(0, 2);
    if (activation == 1) expected = map(expected, [](double x) { return std::max(x, 0.0); });
    if (activation == 2) expected = map(expected, [](double x) { return std::tanh(x); });
    if (activation > 0) y = y.then(activation == 1 ? "Relu" : "Tanh");
  }

  /// Also appends spatial dimensions that suit the window to `input`.
  reference::Window random_window(Shape& input, bool may_dilate) {
    const int64_t rank = random.pick({1, 2, 2, 2, 3});
    reference::Window w{{}, {}, {}, Ints(2 * rank)};
    for (int64_t i = 0; i < rank; ++i) {
      w.kernel.push_back(random.pick({1, 1, 2, 3, 3, rank == 3 ? 2 : 5}));
      w.strides.push_back(random.pick({1, 1, 2, 3}));
      w.dilations.push_back(may_dilate ? random.pick({1, 1, 2}) : 1);
      w.pads[i] = random.between(0, w.kernel[i] - 1);
      w.pads[rank + i] = random.between(0, w.kernel[i] - 1);
      const int64_t extent = (w.kernel[i] - 1) * w.dilations[i] + 1;
      const int64_t least = std::max<int64_t>(extent - w.pads[i] - w.pads[rank + i], 1);
      input.push_back(least + random.between(0, rank == 1 ? 40 : 14 / rank));
    }
    return w;
  }

  static Attributes attributes_of(const reference::Window& w) {
    return {{"kernel_shape", w.kernel},
            {"strides", w.strides},
            {"dilations", w.dilations},
            {"pads", w.pads}};
  }

  /// Returns what a product makes of its operand.
  Array as_multiplied(const Tensor& x) const { return has_bf16() ? x.cast(DType::kBFloat16) : x; }

  /// Returns the tolerance for a sum of this many products of numbers below one.
  static double tolerance(int64_t terms) { return 1e-6 + 1e-7 * static_cast<double>(terms); }
};

}  // namespace onward::testing
