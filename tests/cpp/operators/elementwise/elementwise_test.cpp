// Elementwise operators, against the plain references.

#include <cmath>
#include <numbers>

#include "base/numbers/random.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::larger;
using reference::smaller;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

using ElementwiseKernels = EachIsa;

TEST_P(ElementwiseKernels, Functions) {
  struct Case {
    const char* op;
    double (*f)(double);
    /// The error is relative down to results of this size, and absolute below it.
    double floor;
    Attributes attributes = {};
  };
  const std::vector<Case> cases = {
      {"Abs", [](double x) { return std::abs(x); }, 0},
      {"Acos", [](double x) { return std::acos(x); }, 0},
      {"Acosh", [](double x) { return std::acosh(x); }, 0},
      {"Asin", [](double x) { return std::asin(x); }, 0},
      {"Asinh", [](double x) { return std::asinh(x); }, 0},
      {"Atan", [](double x) { return std::atan(x); }, 0},
      {"Atanh", [](double x) { return std::atanh(x); }, 0},
      {"Ceil", [](double x) { return std::ceil(x); }, 0},
      {"Floor", [](double x) { return std::floor(x); }, 0},
      {"Round", [](double x) { return std::nearbyint(x); }, 0},
      {"Tan", [](double x) { return std::tan(x); }, 1e-3},
      {"Cosh", [](double x) { return static_cast<double>(static_cast<float>(std::cosh(x))); }, 0},
      {"Sinh", [](double x) { return static_cast<double>(static_cast<float>(std::sinh(x))); }, 0},
      {"Neg", [](double x) { return -x; }, 0},
      {"Relu", [](double x) { return larger(x, 0); }, 0},
      {"LeakyRelu", [](double x) { return x < 0 ? x / 4 : x; }, 0, {{"alpha", 0.25}}},
      {"Sqrt", [](double x) { return std::sqrt(x); }, 0},
      {"Reciprocal", [](double x) { return 1 / x; }, 0},
      {"Exp", [](double x) { return x > 88.7228391 ? HUGE_VAL : std::exp(x); }, 1e-37},
      {"Erf", [](double x) { return std::erf(x); }, 0},
      {"Tanh", [](double x) { return std::tanh(x); }, 0},
      {"Sigmoid", sigmoid, 1e-28},
      {"Swish", [](double x) { return x * sigmoid(x); }, 1e-25},
      {"HardSigmoid", [](double x) { return smaller(larger(x / 5 + 0.5, 0), 1); }, 1},
      {"HardSwish", [](double x) { return x * smaller(larger(x / 6 + 0.5, 0), 1); }, 1},
      {"Log", [](double x) { return std::log(x); }, 0},
      {"Sin", [](double x) { return std::sin(x); }, 1e-3},
      {"Cos", [](double x) { return std::cos(x); }, 1e-3},
      {"Gelu", [](double x) { return x < -1e38 ? 0 : x / 2 * std::erfc(-x / std::numbers::sqrt2); },
       0.5},
      {"Gelu",
       [](double x) { return x / 2 * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x))); },
       2,
       {{"approximate", "tanh"}}},
  };
  for (const Case& c : cases) {
    for (const float limit : {1e-3F, 1.0F, 10.0F, 120.0F, 2e4F}) {
      SCOPED_TRACE(text("{} within {}", c.op, limit));
      const Tensor x = random.tensor({random.between(2000, 2100)}, limit);
      std::ranges::copy(std::array{0.0F, NAN, HUGE_VALF, -HUGE_VALF, 1e30F, -1e30F},
                        x.data<float>());
      TestGraph g;
      check(g, g.input(x).then(c.op, c.attributes), reference::map(x, c.f), 1e-6, c.floor);
    }
  }
}

TEST_P(ElementwiseKernels, ArithmeticThatBroadcasts) {
  const std::vector<std::pair<const char*, std::function<double(double, double)>>> cases = {
      {"Add", std::plus()},    {"Sub", std::minus()}, {"Mul", std::multiplies()},
      {"Div", std::divides()}, {"Max", larger},       {"Min", smaller}};
  for (int i = 0; i < 120; ++i) {
    const auto& [op, f] = cases[i % cases.size()];
    const Shape whole = random_shape();
    const auto operand = [&] {
      Shape shape(whole.begin() + random.between(0, 1), whole.end());
      for (int64_t& dim : shape) dim = random.between(0, 3) == 0 ? 1 : dim;
      Tensor tensor = random.tensor(shape);
      if (tensor.size() > 3) tensor.data<float>()[random.between(0, tensor.size() - 1)] = NAN;
      return tensor;
    };
    const Tensor a = operand();
    const Tensor b = operand();
    SCOPED_TRACE(text("{} of {} and {}", op, a.shape(), b.shape()));
    TestGraph g;
    const Expr left = g.input(a);
    check(g, left.with(op, g.input(b)), reference::zip(a, b, f), 2e-7);
  }
}

TEST_P(ElementwiseKernels, RandomBitsAreThoseOfTheStream) {
  const RandomStream stream = {static_cast<uint64_t>(random.between(0, INT64_MAX)), 0x1'0000'0007};
  constexpr uint64_t kFirst = 0xFFFF'FFF1;
  std::array<uint64_t, 256> bits = {};
  cpu::available_isas()[GetParam()].kernels.random_bits(stream.seed, stream.step, kFirst, 37,
                                                        bits.data());
  for (uint64_t i = 0; i < 37; ++i)
    EXPECT_EQ((std::array{bits[2 * i], bits[2 * i + 1]}), stream.bits(kFirst + 2 * i));
}

INSTANTIATE_TEST_SUITE_P(Isa, ElementwiseKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
