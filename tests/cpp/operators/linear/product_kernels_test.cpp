// Matrix products, convolutions and pools, against the plain references.

#include <cmath>
#include <numeric>

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::Array;

class ProductKernels : public EachIsa {
 protected:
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

  void check_conv(int64_t groups, int64_t channels, int64_t filters) {
    Shape shape = {random.between(1, 2), groups * channels};
    const reference::Window window = random_window(shape, true);
    Shape weight_shape = {groups * filters, channels};
    weight_shape.insert(weight_shape.end(), window.kernel.begin(), window.kernel.end());
    SCOPED_TRACE(text("{} by {} in {} groups", shape, weight_shape, groups));
    const Tensor x = random.tensor(shape);
    const Tensor weights = random.tensor(weight_shape);
    TestGraph g;
    Attributes attributes = attributes_of(window);
    attributes.emplace_back("group", groups);
    const bool is_fed = random.between(0, 3) == 0;
    Expr y =
        g.b.op("Conv", {g.input(x), is_fed ? g.input(weights) : g.b.constant(weights)}, attributes);
    Array expected = conv(x, weights, window, groups);
    add_epilogue(g, y, expected, 1);
    check(g, y, expected, tolerance(product(weight_shape, 1)));
  }

  /// Adds a 2-D convolution with constant weights to both `y` and its expected value.
  void add_conv(TestGraph& g, Expr& y, Array& expected, int64_t filters,
                const reference::Window& window, int64_t groups = 1) {
    const Shape shape = {filters, expected.shape[1] / groups, window.kernel[0], window.kernel[1]};
    const Tensor weights =
        random.tensor(shape, 2 / std::sqrt(static_cast<float>(product(shape, 1))));
    Attributes attributes = attributes_of(window);
    attributes.emplace_back("group", groups);
    y = g.b.op("Conv", {y, g.b.constant(weights)}, attributes);
    expected = conv(expected, weights, window, groups);
  }

  Ints random_pads(int64_t most) {
    return {random.between(0, most), random.between(0, most), random.between(0, most),
            random.between(0, most)};
  }

  /// Returns what a product makes of its operand.
  Array as_multiplied(const Tensor& x) const { return has_bf16() ? x.cast(DType::kBFloat16) : x; }

  /// Returns the tolerance for a sum of this many products of numbers below one.
  static double tolerance(int64_t terms) { return 1e-6 + 1e-7 * static_cast<double>(terms); }
};

TEST_P(ProductKernels, ConstantWeights) {
  for (int i = 0; i < 60; ++i) {
    const bool is_deep = i % 10 == 0;
    const int64_t m = i % 10 == 1 ? random.between(250, 600) : random.awkward(is_deep ? 9 : 40);
    const int64_t k = is_deep ? random.between(1000, 2200) : random.awkward(70) - (i == 2 ? 1 : 0);
    const int64_t n = random.awkward(m > 40 ? 20 : 200);
    SCOPED_TRACE(text("{} x {} x {}", m, k, n));
    const Tensor x = random.tensor({m, k});
    const Tensor weights = random.tensor({k, n});
    const Tensor flipped = Tensor::of(reference::transpose(weights, {1, 0}).values, {n, k});
    TestGraph g;
    Expr y = random.flip() ? g.input(x).with("MatMul", g.b.constant(weights))
                           : g.b.op("Gemm", {g.input(x), g.b.constant(flipped.cast(x.dtype()))},
                                    {{"transB", 1}});
    Array expected = reference::matmul(x, weights);
    add_epilogue(g, y, expected, 1);
    check(g, y, expected, tolerance(k));
  }
}

TEST_P(ProductKernels, BatchesThatBroadcast) {
  for (int i = 0; i < 40; ++i) {
    const int64_t k = random.between(0, 40);
    const Tensor a =
        random.tensor({random.pick({1, 2}), random.pick({1, 3}), random.awkward(20), k});
    const Tensor b = random.tensor({random.pick({1, 3}), k, random.awkward(70)});
    SCOPED_TRACE(text("{} x {}", a.shape(), b.shape()));
    TestGraph g;
    const Expr left = g.input(a);
    check(g, left.with("MatMul", g.input(b)), reference::matmul(a, b), tolerance(k));
  }
}

TEST_P(ProductKernels, Convolution) {
  for (int i = 0; i < 40; ++i) check_conv(1, random.awkward(18), random.awkward(70));
}

TEST_P(ProductKernels, DeepConvolution) {
  for (const int64_t channels : {130, 400, 1100}) check_conv(1, channels, 2);
}

TEST_P(ProductKernels, GroupedConvolution) {
  for (int i = 0; i < 20; ++i)
    check_conv(random.between(2, 4), random.awkward(7), random.awkward(18));
}

TEST_P(ProductKernels, DepthwiseConvolution) {
  for (int i = 0; i < 40; ++i) check_conv(random.awkward(70), 1, 1);
}

TEST_P(ProductKernels, WinogradConvolution) {
  for (int i = 0; i < 12; ++i) {
    // A known size of 7 or 8 gets the small tile, and an unknown one the large.
    const int64_t tile = i % 2 == 0 ? 2 : 4;
    const Ints pads = tile == 2 ? Ints{1, 1, 1, 1} : random_pads(2);
    const auto side = [&] {
      return tile == 2 ? random.between(7, 8) : i == 1 ? 29 : random.between(3, 11);
    };
    const Shape shape = {random.between(1, 2), i == 1 ? 16 : random.between(16, 35), side(),
                         side()};
    SCOPED_TRACE(text("{} with pads {}", shape, pads));
    const Tensor x = random.tensor(shape);
    TestGraph g;
    Expr y = tile == 2 ? g.input(x).reshape(shape) : g.input(x);
    Array expected = x;
    add_conv(g, y, expected, i < 2 ? 17 : random.between(16, 70), {{3, 3}, {1, 1}, {1, 1}, pads});
    add_epilogue(g, y, expected, 1);
    ASSERT_NO_FATAL_FAILURE(check(g, y, expected, 2e-5));
    EXPECT_EQ(count_nodes([&](const Node& n) {
                return n.has("winograd_tile") && n.integer("winograd_tile") == tile;
              }),
              1);
  }
}

TEST_P(ProductKernels, SeparableConvolution) {
  const reference::Window pointwise = {{1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}};
  int whole = 0;
  for (int i = 0; i < 40; ++i) {
    const Ints kernel = {random.pick({1, 3, 5}), random.pick({3, 3, 5, 7})};
    const reference::Window window = {
        kernel, {random.between(1, 3), random.between(1, 2)}, {1, 1}, random_pads(3)};
    const Tensor x =
        random.tensor({random.between(1, 2), 1 + random.awkward(18),
                       kernel[0] + random.between(0, 7), kernel[1] + random.between(0, 22)});
    SCOPED_TRACE(
        text("{} by {}, strides {}, pads {}", x.shape(), kernel, window.strides, window.pads));
    TestGraph g;
    Expr y = g.input(x);
    Array expected = x;
    if (i % 4 != 0) {
      add_conv(g, y, expected, 1 + random.awkward(70), pointwise);
      y = y.then("Tanh");
      expected = map(expected, [](double v) { return std::tanh(v); });
    }
    add_conv(g, y, expected, expected.shape[1], window, expected.shape[1]);
    if (i % 4 != 1) {
      if (i % 4 == 2) add_epilogue(g, y, expected, 1);
      add_conv(g, y, expected, random.awkward(20), pointwise);
    }
    add_epilogue(g, y, expected, 1);
    ASSERT_NO_FATAL_FAILURE(check(g, y, expected, 2e-5));
    whole += count_nodes([](const Node& n) { return n.is("onward.cpu.Conv"); }) == 0 ? 1 : 0;
  }
  EXPECT_GE(whole, 20);
}

TEST_P(ProductKernels, Bf16ProductsRoundTheirOperandsAlone) {
  precision = Precision::kBFloat16;
  for (int i = 0; i < 20; ++i) {
    const int64_t k = 2 * (i == 0 ? random.between(1030, 1200) : random.awkward(70));
    const int64_t n = random.awkward(140);
    const Tensor x = random.tensor({random.awkward(i == 0 ? 7 : 20), k});
    const bool is_flipped = random.flip();
    const Tensor weights = random.tensor(is_flipped ? Shape{n, k} : Shape{k, n});
    SCOPED_TRACE(text("{} x {}", x.shape(), weights.shape()));
    TestGraph g;
    Expr y = g.b.op("Gemm", {g.input(x), g.b.constant(weights)}, {{"transB", is_flipped}});
    Array expected = matmul(
        as_multiplied(x), transpose(as_multiplied(weights), is_flipped ? Ints{1, 0} : Ints{0, 1}));
    add_epilogue(g, y, expected, 1);
    ASSERT_NO_FATAL_FAILURE(check(g, y, expected, tolerance(k)));
  }
}

TEST_P(ProductKernels, Bf16Convolution) {
  precision = Precision::kBFloat16;
  for (const int64_t groups : {1, 2}) {
    const reference::Window window = {{3, 2}, {2, 1}, {1, groups}, random_pads(1)};
    const Tensor weights = random.tensor({groups * 35, 2 * random.between(20, 30), 3, 2});
    const Tensor x = random.tensor({2, groups * weights.shape()[1], 5, 6});
    Attributes attributes = attributes_of(window);
    attributes.emplace_back("group", groups);
    TestGraph g;
    Expr y = g.b.op("Conv", {g.input(x), g.b.constant(weights)}, attributes);
    Array expected = conv(as_multiplied(x), as_multiplied(weights), window, groups);
    add_epilogue(g, y, expected, 1);
    ASSERT_NO_FATAL_FAILURE(check(g, y, expected, tolerance(360)));
  }
}

TEST_P(ProductKernels, Pools) {
  for (int i = 0; i < 60; ++i) {
    Shape shape = {random.between(1, 2), random.awkward(40)};
    const reference::Window window = random_window(shape, false);
    const int64_t kind = i % 3;
    SCOPED_TRACE(text("kind {} on {} by {}", kind, shape, window.kernel));
    const Tensor x = random.tensor(shape);
    const Array expected = pool(x, window, [&](const std::vector<double>& values) {
      if (kind == 0) return *std::ranges::max_element(values);
      return std::accumulate(values.begin(), values.end(), 0.0) /
             static_cast<double>(kind == 1 ? std::ssize(values) : product(window.kernel));
    });
    Attributes attributes = attributes_of(window);
    if (kind == 2) attributes.emplace_back("count_include_pad", 1);
    TestGraph g;
    check(g, g.input(x).then(kind == 0 ? "MaxPool" : "AveragePool", attributes), expected, 1e-6);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, ProductKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
