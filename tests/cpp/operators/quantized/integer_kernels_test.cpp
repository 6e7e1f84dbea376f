// Products of 8-bit codes, and quantization, against plain arithmetic.

#include <cmath>

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::Array;
using reference::zip;

class IntegerKernels : public EachIsa {
 protected:
  DType random_dtype() { return random.flip() ? DType::kInt8 : DType::kUInt8; }

  /// Half of the time they are all extreme, which would saturate 16-bit sums.
  Tensor codes(DType dtype, const Shape& shape) {
    Tensor tensor(dtype, shape);
    const bool extreme = random.flip();
    for (uint8_t& code : tensor.span<uint8_t>()) {
      code = extreme ? random.pick({0, 127, 128, 255}) : random.between(0, 255);
    }
    return tensor;
  }

  /// These are like trained weights: most are small, and a few are extreme.
  Tensor bell_shaped(const Shape& shape, int64_t width) {
    Tensor tensor(DType::kInt8, shape);
    for (int8_t& code : tensor.span<int8_t>()) {
      code = static_cast<int8_t>(random.between(0, 200) == 0 ? random.pick({-128, 127})
                                                             : random.between(-width, width) +
                                                                   random.between(-width, width));
    }
    return tensor;
  }

  /// A Pair is a value in a graph, and what it should be.
  struct Pair {
    Expr value;
    Array expected;
  };

  /// The scales are powers of two, so that all the arithmetic is exact.
  Pair dequantized(Expr source, const Tensor& bytes, double scale) {
    const Tensor zero = codes(bytes.dtype(), {});
    Builder& b = source.builder();
    return {b.op("DequantizeLinear", {source, b.scalar(DType::kFloat32, scale), b.constant(zero)}),
            zip(bytes, zero, [&](double code, double z) { return (code - z) * scale; })};
  }

  void round_to_codes(Pair& x, double scale) {
    const Tensor zero = codes(random_dtype(), {});
    const double low = (zero.dtype() == DType::kInt8 ? -128 : 0) - zero.to_double();
    Builder& b = x.value.builder();
    for (const char* op : {"QuantizeLinear", "DequantizeLinear"}) {
      x.value = b.op(op, {x.value, b.scalar(DType::kFloat32, scale), b.constant(zero)});
    }
    x.expected = map(x.expected, [&](double v) {
      return std::clamp(std::nearbyint(v / scale), low, low + 255) * scale;
    });
  }

  Expr constant_or_input(TestGraph& g, const Tensor& tensor) {
    return random.flip() ? g.b.constant(tensor) : g.input(tensor);
  }
};

Array centred(const Tensor& codes, const Tensor& zero) { return zip(codes, zero, std::minus()); }

TEST_P(IntegerKernels, MatMulIntegerIsExact) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t m = random.awkward(trial % 10 == 0 ? 300 : 20);
    const int64_t k = random.awkward(130);
    const int64_t n = random.awkward(140);
    const Tensor a = codes(random_dtype(), {m, k});
    const Tensor b = codes(random_dtype(), {k, n});
    const Tensor a_zero = codes(a.dtype(), random.between(0, 3) == 0 ? Shape{m, 1} : Shape{});
    const Tensor b_zero = codes(b.dtype(), random.flip() ? Shape{n} : Shape{});
    TestGraph g;
    const Expr y = g.b.op("MatMulInteger", {g.input(a), constant_or_input(g, b),
                                            g.b.constant(a_zero), g.b.constant(b_zero)});
    ASSERT_NO_FATAL_FAILURE(
        check(g, y, reference::matmul(centred(a, a_zero), centred(b, b_zero)), 0));
  }
}

TEST_P(IntegerKernels, ScalesBiasResidualAndActivationFollowTheProduct) {
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t n = random.awkward(140);
    const Tensor a = codes(random_dtype(), {random.awkward(30), random.awkward(70)});
    const Tensor b = codes(random_dtype(), {a.shape()[1], n});
    const Tensor scales = random.tensor(random.flip() ? Shape{n} : Shape{}, 1e-5F);
    const Tensor bias = random.tensor({n});
    const Tensor residual = random.tensor({a.shape()[0], n});
    TestGraph g;
    const Expr sums = g.b.op("MatMulInteger", {g.input(a), g.b.constant(b)});
    const Expr y =
        sums.cast(DType::kFloat32) * g.b.constant(scales) + g.b.constant(bias) + g.input(residual);
    Array expected = zip(reference::matmul(a, b), scales, std::multiplies());
    expected = zip(zip(expected, bias, std::plus()), residual, std::plus());
    expected = map(expected, [](double x) { return std::tanh(x); });
    ASSERT_NO_FATAL_FAILURE(check(g, y.then("Tanh"), expected, 1e-5));
  }
}

TEST_P(IntegerKernels, ConvIntegerIsExact) {
  for (int trial = 0; trial < 50; ++trial) {
    const int64_t groups = random.pick({1, 1, 2, 5});
    const int64_t channels = random.pick({1, 1, 3, 4, 8, 17});
    const int64_t filters = groups * random.pick({1, 1, 7, 16, 70});
    Shape x_shape = {random.between(1, 2), groups * channels};
    Shape w_shape = {filters, channels};
    Shape zero_shape = {filters, 1};
    reference::Window window;
    for (int64_t axis = random.between(1, 2); axis > 0; --axis) {
      window.kernel.push_back(random.between(1, 3));
      window.strides.push_back(random.between(1, 2));
      window.dilations.push_back(random.between(1, 2));
      window.pads.insert(window.pads.end(), {random.between(0, 1), random.between(0, 1)});
      x_shape.push_back(random.between(5, 9));
      w_shape.push_back(window.kernel.back());
      zero_shape.push_back(1);
    }
    const Tensor x = codes(random_dtype(), x_shape);
    const Tensor w = codes(random_dtype(), w_shape);
    const Tensor x_zero = codes(x.dtype(), {});
    const Tensor w_zero = codes(w.dtype(), zero_shape);
    TestGraph g;
    const Expr y = g.b.op(
        "ConvInteger",
        {g.input(x), constant_or_input(g, w), g.input(x_zero), g.input(w_zero.reshaped({filters}))},
        {{"group", groups},
         {"strides", window.strides},
         {"dilations", window.dilations},
         {"pads", window.pads}});
    ASSERT_NO_FATAL_FAILURE(
        check(g, y, reference::conv(centred(x, x_zero), centred(w, w_zero), window, groups), 0));
  }
}

TEST_P(IntegerKernels, CodesStayCodesFromProductToProduct) {
  for (int trial = 0; trial < 40; ++trial) {
    const bool is_depthwise = trial % 4 == 0;
    const int64_t channels = trial % 8 == 2 ? 32 : 1 + random.awkward(9);
    const int64_t groups = is_depthwise ? channels : trial % 4 == 1 ? 2 : 1;
    const int64_t filters = is_depthwise ? channels : groups * random.awkward(140);
    const Tensor x = codes(
        random_dtype(), {1, is_depthwise ? channels : groups * channels, 4, random.between(2, 9)});
    const reference::Window window = {{3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}};
    TestGraph g;
    const Pair image = dequantized(g.input(x).reshape(x.shape()), x, 0.25);
    const auto convolve = [&] {
      const Tensor w = codes(random_dtype(), {filters, x.shape()[1] / groups, 3, 3});
      const Pair weights = dequantized(g.b.constant(w), w, 1.0 / 1024);
      return Pair{
          g.b.op("Conv", {image.value, weights.value}, {{"group", groups}, {"pads", window.pads}}),
          conv(image.expected, weights.expected, window, groups)};
    };
    Pair y = convolve();
    if (random.flip()) round_to_codes(y, 0.5);
    if (!is_depthwise && random.flip()) {
      Pair other = convolve();
      if (random.flip()) round_to_codes(other, 2);
      y = {y.value + other.value, zip(y.expected, other.expected, std::plus())};
    }
    const int64_t activation = random.between(0, 2);
    if (activation == 1)
      y = {y.value.then("Relu"), map(y.expected, [](double v) { return std::max(v, 0.0); })};
    if (activation == 2)
      y = {y.value.then("Abs"), map(y.expected, [](double v) { return std::abs(v); })};
    round_to_codes(y, 1);
    if (random.flip()) {
      y = {y.value.then("MaxPool", {{"kernel_shape", window.kernel}, {"pads", window.pads}}),
           pool(y.expected, window,
                [](const std::vector<double>& v) { return *std::ranges::max_element(v); })};
    }
    ASSERT_NO_FATAL_FAILURE(check(g, y.value, y.expected, 0));
    EXPECT_EQ(count_nodes([](const Node& n) { return n.is("Add") || n.is("onward.cpu.Conv"); }), 0)
        << ops();
    EXPECT_GT(count_nodes([](const Node& n) { return n.has("result_coding"); }), 0) << ops();
  }
}

TEST_P(IntegerKernels, QuantizationRoundsTiesToEvenAndSaturates) {
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t n = random.awkward(100);
    Tensor x = random.tensor({3, n}, 600);
    for (float& number : x.span<float>())
      number = random.between(0, 20) == 0 ? number * 1e20F : std::round(number) / 8;
    const Tensor zero = codes(random_dtype(), random.flip() ? Shape{n} : Shape{});
    const double low = zero.dtype() == DType::kInt8 ? -128 : 0;
    TestGraph g;
    const Expr scale = g.b.scalar(DType::kFloat32, 0.25).with("Expand", g.b.ints(zero.shape()));
    const Expr quantized = g.b.op("QuantizeLinear", {g.input(x), scale, g.b.constant(zero)});
    const Array expected = zip(x, zero, [&](double number, double z) {
      return (std::clamp(std::nearbyint(4 * number) + z, low, low + 255) - z) / 4;
    });
    ASSERT_NO_FATAL_FAILURE(
        check(g, g.b.op("DequantizeLinear", {quantized, scale, g.b.constant(zero)}), expected, 0));
  }
}

TEST_P(IntegerKernels, DynamicQuantizationFindsTheRange) {
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t n = 2 + (trial == 0 ? 300000 : random.awkward(200));
    Tensor x = random.tensor({n}, 50);
    const int64_t lowest = random.between(0, n - 1);
    x.span<float>()[lowest] = -55;
    x.span<float>()[(lowest + random.between(1, n - 1)) % n] = 200;
    TestGraph g;
    const Values outputs = g.b.node("DynamicQuantizeLinear", {g.input(x)}, {}, 3);
    const Array expected = map(Array(x), [](double number) { return std::nearbyint(number) + 55; });
    ASSERT_NO_FATAL_FAILURE(check(g, outputs[0], expected, 0));
  }
}

TEST_P(IntegerKernels, WeightsThatAreMultipliedInPairsStayExact) {
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t width = trial % 2 == 0 ? 12 : 36;
    const Tensor x = codes(random_dtype(), {1, 4 * random.between(2, 12), 3, random.awkward(9)});
    const Tensor w = bell_shaped({random.awkward(70), x.shape()[1], random.pick({1, 3}), 1}, width);
    const Tensor zero = codes(x.dtype(), {});
    TestGraph g;
    const Expr y = g.b.op("ConvInteger", {g.input(x), g.b.constant(w), g.input(zero)});
    const reference::Window window = {{w.shape()[2], 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}};
    ASSERT_NO_FATAL_FAILURE(check(g, y, reference::conv(centred(x, zero), w, window, 1), 0));
  }
}

TEST_P(IntegerKernels, WinogradsMethodIsExact) {
  const cpu::simd::Kernels& simd = cpu::available_isas()[GetParam()].kernels;
  const bool has_method = simd.winograd_codes.input != nullptr && simd.codes.word_codes == 2;
  for (int trial = 0; trial < 8; ++trial) {
    // The first has sums as large as the method allows, and the second larger ones.
    const int64_t channels = trial == 0 ? 112 : trial == 1 ? 128 : random.pick({32, 48});
    const Tensor x = codes(random_dtype(),
                           {1 + trial % 2, channels, random.between(3, 6), random.between(3, 9)});
    const Tensor w = codes(DType::kInt8, {trial < 2 ? 16 : random.between(16, 70), channels, 3, 3});
    const Tensor zero = codes(x.dtype(), {});
    const Tensor w_zero = Tensor::zeros(DType::kInt8, {w.shape()[0], 1, 1, 1});
    if (trial < 2) {
      std::ranges::fill(x.span<uint8_t>(), x.dtype() == DType::kInt8 ? 127 : 255);
      std::ranges::fill(zero.span<uint8_t>(), x.dtype() == DType::kInt8 ? 128 : 0);
      std::ranges::fill(w.span<int8_t>(), -128);
    } else {
      for (int8_t& each : w_zero.span<int8_t>())
        each = static_cast<int8_t>(random.between(-99, 99));
    }
    const reference::Window window = {{3, 3}, {1, 1}, {1, 1}, {1, random.between(0, 2), 0, 1}};
    TestGraph g;
    const Expr y = g.b.op(
        "ConvInteger",
        {g.input(x), g.b.constant(w), g.input(zero), g.b.constant(w_zero.reshaped({w.shape()[0]}))},
        {{"pads", window.pads}});
    ASSERT_NO_FATAL_FAILURE(
        check(g, y, reference::conv(centred(x, zero), centred(w, w_zero), window, 1), 0));
    EXPECT_EQ(count_nodes(
                  [](const Node& n) { return n.has("winograd_tile") && n.flag("winograd_tile"); }),
              has_method && trial != 1 ? 1 : 0);
  }
}

TEST_P(IntegerKernels, OperatorsOnCodesMatchThoseOnNumbers) {
  for (int trial = 0; trial < 30; ++trial) {
    const Tensor a = codes(random_dtype(), {random.awkward(5), random.awkward(700)});
    const Tensor b = codes(random_dtype(), a.shape());
    TestGraph g;
    Pair y = dequantized(g.input(a), a, 0.25);
    const Pair other = dequantized(g.input(b), b, 0.125);
    if (trial % 3 == 0) y = {y.value + other.value, zip(y.expected, other.expected, std::plus())};
    if (trial % 3 == 1)
      y = {y.value * other.value, zip(y.expected, other.expected, std::multiplies())};
    if (trial % 3 == 2)
      y = {y.value.then("Abs"), map(y.expected, [](double v) { return std::abs(v); })};
    round_to_codes(y, trial % 3 == 1 ? 4 : 0.5);
    ASSERT_NO_FATAL_FAILURE(check(g, y.value, y.expected, 0));
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, IntegerKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
