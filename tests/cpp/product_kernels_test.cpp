// Matrix products, convolutions, pools and attention, against the plain references.

#include <cmath>
#include <numeric>

#include "kernel_fixture.h"
#include "ops/attention.h"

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

  /// For a sum of this many products of numbers below one.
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

TEST_P(ProductKernels, Attention) {
  for (int i = 0; i < 30; ++i) {
    const bool is_long = i % 6 == 0;  // More than one block of keys.
    const int64_t batch = is_long ? 1 : random.between(1, 2);
    const int64_t heads = random.between(1, is_long ? 1 : 3);
    const int64_t queries = random.awkward(is_long ? 14 : 60);
    const int64_t keys = is_long ? random.between(513, 1200) : random.awkward(70);
    const int64_t depth = random.awkward(20);
    const int64_t shared_heads = random.flip() ? heads : 1;
    const Tensor q = random.tensor({batch, queries, heads, depth}, 2);
    const Tensor k = random.tensor({batch, shared_heads, depth, keys}, 2);
    const Tensor v = random.tensor({batch, shared_heads, keys, random.awkward(70)});
    const Tensor bias = random.tensor(
        {random.pick({1, batch}), 1, random.pick({1, queries}), random.pick({1, keys, keys})});
    // Masks whole blocks of keys, and at times a whole row.
    std::fill_n(bias.data<float>(), random.between(0, bias.shape()[3]), -HUGE_VALF);
    const bool zeroes = random.flip();
    SCOPED_TRACE(text("Q {}, V {}, bias {}", q.shape(), v.shape(), bias.shape()));

    const Ints swap = {0, 2, 1, 3};
    Array weights = softmax(zip(matmul(reference::transpose(q, swap), k), bias,
                                [](double score, double added) { return score / 2 + added; }));
    if (zeroes) weights = map(weights, [](double x) { return std::isnan(x) ? 0 : x; });
    TestGraph g;
    const Expr y = g.b.op(
        ops::kScaledAttention,
        {g.input(q).transpose(swap), g.input(k).transpose({0, 1, 3, 2}), g.input(v), g.input(bias)},
        {{"scale", 0.5}, {"zero_nan_rows", zeroes}});
    check(g, y.transpose(swap), transpose(matmul(weights, v), swap), 1e-5);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, ProductKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
