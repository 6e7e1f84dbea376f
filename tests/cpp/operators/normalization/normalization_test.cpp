// Softmax and norms, against the plain references.

#include <cmath>

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::Array;

using NormalizationKernels = EachIsa;

TEST_P(NormalizationKernels, Softmax) {
  for (int i = 0; i < 40; ++i) {
    const Tensor x = random.tensor(random_shape(), i % 2 == 0 ? 3 : 100);
    x.data<float>()[0] = i % 3 == 0 ? -HUGE_VALF : 0;
    SCOPED_TRACE(to_string(x.shape()));
    const Array expected = reference::softmax(x);
    TestGraph plain;
    check(plain, plain.input(x).then("Softmax"), expected, 2e-5, 1e-25);
    TestGraph logarithm;
    check(logarithm, logarithm.input(x).then("LogSoftmax"),
          map(expected, [](double p) { return std::log(p); }), 1e-6);
  }
}

TEST_P(NormalizationKernels, Norms) {
  for (int i = 0; i < 40; ++i) {
    const bool centres = i % 2 == 0;
    const int64_t length = 7 + random.awkward(800);
    const Tensor x = random.tensor({random.awkward(70), length}, 5);
    const Tensor scale = random.tensor({length});
    const Tensor bias = random.tensor({length});
    SCOPED_TRACE(to_string(x.shape()));
    const auto mean = [&](const Array& a) {
      return map(reduce(a, {1}, std::plus()),
                 [&](double s) { return s / static_cast<double>(length); });
    };
    const Array d = centres ? reference::zip(x, mean(x), std::minus()) : Array(x);
    const Array unit = zip(d, mean(zip(d, d, std::multiplies())),
                           [](double a, double power) { return a / std::sqrt(power + 1e-5); });
    const Array scaled = zip(unit, scale, std::multiplies());
    TestGraph g;
    const Expr y = centres ? g.b.op("LayerNormalization",
                                    {g.input(x), g.b.constant(scale), g.b.constant(bias)})
                           : g.b.op("RMSNormalization", {g.input(x), g.b.constant(scale)});
    check(g, y, centres ? zip(scaled, bias, std::plus()) : scaled, 3e-6);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, NormalizationKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
