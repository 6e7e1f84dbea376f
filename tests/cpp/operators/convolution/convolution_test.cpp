// Convolutions, against the plain reference.

#include "support/product_fixture.h"

namespace onward::testing {
namespace {

class ConvolutionKernels : public WindowsAndEpilogues {
 protected:
  void check_conv(int64_t groups, int64_t channels, int64_t filters) {
    Shape shape = {random.between(1, 2), groups * channels};
    const reference::Window window = random_window(shape, true);
    check_conv(shape, groups, filters, window);
  }

  void check_conv(const Shape& shape, int64_t groups, int64_t filters,
                  const reference::Window& window, bool may_feed = true) {
    Shape weight_shape = {groups * filters, shape[1] / groups};
    weight_shape.insert(weight_shape.end(), window.kernel.begin(), window.kernel.end());
    SCOPED_TRACE(text("{} by {} in {} groups", shape, weight_shape, groups));
    const Tensor x = random.tensor(shape);
    const Tensor weights = random.tensor(weight_shape);
    TestGraph g;
    Attributes attributes = attributes_of(window);
    attributes.emplace_back("group", groups);
    const bool is_fed = may_feed && random.between(0, 3) == 0;
    const Expr input = may_feed ? g.input(x) : fixed(g, x, DType::kFloat32);
    Expr y = g.b.op("Conv", {input, is_fed ? g.input(weights) : g.b.constant(weights)}, attributes);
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
};

TEST_P(ConvolutionKernels, Convolution) {
  for (int i = 0; i < 40; ++i) check_conv(1, random.awkward(18), random.awkward(70));
}

TEST_P(ConvolutionKernels, DeepConvolution) {
  for (const int64_t channels : {130, 400, 1100}) check_conv(1, channels, 2);
}

TEST_P(ConvolutionKernels, GroupedConvolution) {
  for (int i = 0; i < 20; ++i)
    check_conv(random.between(2, 4), random.awkward(7), random.awkward(18));
}

TEST_P(ConvolutionKernels, DepthwiseConvolution) {
  for (int i = 0; i < 40; ++i) check_conv(random.awkward(70), 1, 1);
}

TEST_P(ConvolutionKernels, WinogradConvolution) {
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

/// The weights are many beside the image, so several threads share out the points of its tiles.
TEST_P(ConvolutionKernels, WinogradOnASmallImageOfManyChannels) {
  const Shape shape = {1, 100, 7, 8};
  const Tensor x = random.tensor(shape);
  TestGraph g;
  Expr y = g.input(x).reshape(shape);
  Array expected = x;
  add_conv(g, y, expected, 130, {{3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}});
  add_epilogue(g, y, expected, 1);
  ASSERT_NO_FATAL_FAILURE(check(g, y, expected, 2e-5));
  EXPECT_TRUE(g.run(config(16))[0] == g.run(config(1))[0]);
}

TEST_P(ConvolutionKernels, SeparableConvolution) {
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

TEST_P(ConvolutionKernels, Bf16Convolution) {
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

TEST_P(ConvolutionKernels, SmallGroupsAndChannelMultipliers) {
  for (int i = 0; i < 30; ++i) {
    const int64_t size = random.pick({1, 2, 4});
    check_conv(random.awkward(40), size, size == 1 ? random.between(2, 4) : size);
  }
}

TEST_P(ConvolutionKernels, WinogradWithGroupsDilationsAndSlices) {
  const auto check_winograd = [&](const Shape& shape, int64_t groups,
                                  const reference::Window& window) {
    ASSERT_NO_FATAL_FAILURE(check_conv(shape, groups, random.between(16, 20), window, false));
    EXPECT_EQ(count_nodes(
                  [](const Node& n) { return n.has("winograd_tile") && n.flag("winograd_tile"); }),
              1);
  };
  check_winograd({1, 2 * 17, 8, 8}, 2, {{3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}});
  check_winograd({1, 16, 16, 23}, 1, {{3, 3}, {1, 1}, {2, 3}, {2, 3, 2, 3}});
  check_winograd({2, 17, 5, 8, 7}, 1, {{3, 3, 3}, {2, 1, 1}, {1, 1, 1}, {1, 1, 1, 1, 1, 1}});
}

TEST_P(ConvolutionKernels, WindowsThatLieMostlyInThePadding) {
  for (int i = 0; i < 8; ++i) {
    const int64_t dilation = random.between(17, 24);
    const int64_t groups = random.between(1, 2);
    check_conv({groups, 3 * groups, random.between(12, 26), random.between(12, 26)}, groups,
               random.between(33, 40),
               {{3, 3}, {1, random.between(1, 2)}, {dilation, dilation}, Ints(4, dilation)});
  }
}

TEST_P(ConvolutionKernels, FewChannelsAreConvolvedAlongTheirRows) {
  for (int i = 0; i < 12; ++i) {
    const int64_t channels = random.between(1, 3);
    const Shape shape = {random.between(1, 2), channels, random.between(5, 8),
                         random.between(24, 90)};
    const reference::Window window = {{random.between(1, 3), random.between(2, 7)},
                                      {1, 1},
                                      {1, random.between(1, 2)},
                                      random_pads(2)};
    check_conv(shape, i % 2 == 0 ? channels : 1, 1, window, false);
  }
}

TEST_P(ConvolutionKernels, TransposedConvolution) {
  for (int i = 0; i < 24; ++i) {
    const int64_t groups = i % 2 == 0 ? random.awkward(40) : random.between(1, 2);
    const int64_t channels = i % 2 == 0 ? 1 : random.awkward(9);
    Shape shape = {random.between(1, 2), groups * channels};
    reference::Window window = random_window(shape, true);
    for (int64_t& pad : window.pads) pad /= 2;
    Shape weight_shape = {shape[1], i % 2 == 0 ? 1 : random.awkward(18)};
    weight_shape.insert(weight_shape.end(), window.kernel.begin(), window.kernel.end());
    const Tensor x = random.tensor(shape);
    const Tensor weights = random.tensor(weight_shape);
    Attributes attributes = attributes_of(window);
    attributes.emplace_back("group", groups);
    SCOPED_TRACE(text("{} by {} in {} groups", shape, weight_shape, groups));
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          return g.b.op("ConvTranspose", {fixed(g, x, dtype), g.b.constant(weights.cast(dtype))},
                        attributes);
        },
        1e-5);
  }
}

TEST_P(ConvolutionKernels, AGroupNormBetweenConvolutionsKeepsItsChannelsLast) {
  const reference::Window pointwise = {{1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}};
  for (int i = 0; i < 12; ++i) {
    const int64_t groups = random.between(1, 4);
    const int64_t channels = groups * (1 + random.awkward(17));
    const Tensor x = random.tensor({random.between(1, 2), 3, random.between(2, 30), 9});
    const std::array weights = {random.tensor({channels, 3, 1, 1}),
                                random.tensor({5, channels, 1, 1}, 0.1F)};
    const Tensor scale = random.tensor({channels});
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          const auto convolve = [&](Expr y, const Tensor& w) {
            return g.b.op("Conv", {y, g.b.constant(w.cast(dtype))}, attributes_of(pointwise));
          };
          const Expr numbers = g.b.constant(scale.cast(dtype));
          const Expr y = g.b.op("GroupNormalization",
                                {convolve(fixed(g, x, dtype), weights[0]), numbers, numbers},
                                {{"num_groups", groups}});
          return convolve(y.then("Relu"), weights[1]);
        },
        2e-5);
    EXPECT_EQ(ops(), "Transpose Conv GroupNorm Conv Transpose");
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, ConvolutionKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
