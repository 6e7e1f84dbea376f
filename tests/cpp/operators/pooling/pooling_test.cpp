// Pools, against the plain reference.

#include <numeric>

#include "support/product_fixture.h"

namespace onward::testing {
namespace {

using PoolingKernels = WindowsAndEpilogues;

TEST_P(PoolingKernels, Pools) {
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

TEST_P(PoolingKernels, PoolsAlongLongRowsOfFewChannels) {
  for (int i = 0; i < 30; ++i) {
    const Tensor x = random.tensor({random.between(1, 2), random.between(1, 3),
                                    random.between(9, 12), random.between(24, 300)});
    const Ints kernel = {random.pick({1, 2, 9}), random.pick({2, 3, 9})};
    const reference::Window window = {kernel,
                                      {random.between(1, 2), random.between(1, 3)},
                                      {1, 1},
                                      {kernel[0] / 2, random.between(0, 1), 0, kernel[1] / 2}};
    SCOPED_TRACE(text("{} by {}, strides {}", x.shape(), kernel, window.strides));
    const Array expected = pool(x, window, [&](const std::vector<double>& values) {
      return i % 2 == 0 ? *std::ranges::max_element(values)
                        : std::accumulate(values.begin(), values.end(), 0.0) /
                              static_cast<double>(values.size());
    });
    TestGraph g;
    check(g,
          fixed(g, x, DType::kFloat32)
              .then(i % 2 == 0 ? "MaxPool" : "AveragePool", attributes_of(window)),
          expected, 1e-6);
  }
}

TEST_P(PoolingKernels, OneWindowOverTheWholeImage) {
  for (int i = 0; i < 8; ++i) {
    const Ints kernel = {random.between(5, 9), random.between(13, 20)};
    const Tensor x = random.tensor({2, random.awkward(70), kernel[0], kernel[1]});
    const auto count = static_cast<double>(product(kernel));
    const Array expected = i % 2 == 0 ? reference::reduce(x, {2, 3}, reference::larger)
                                      : map(reference::reduce(x, {2, 3}, std::plus()),
                                            [&](double sum) { return sum / count; });
    TestGraph g;
    check(g,
          fixed(g, x, DType::kFloat32)
              .then(i % 2 == 0 ? "MaxPool" : "AveragePool", {{"kernel_shape", kernel}}),
          expected, 1e-6);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, PoolingKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
