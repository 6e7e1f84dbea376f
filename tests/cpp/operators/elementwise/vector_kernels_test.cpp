// Elementwise operators, reductions, norms and transposes, against the plain references.

#include <cmath>
#include <numbers>

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::Array;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }

class VectorKernels : public EachIsa {
 protected:
  Shape random_shape() {
    Shape shape(random.between(1, 4));
    for (int64_t& dim : shape) dim = random.awkward(6);
    shape[random.between(0, std::ssize(shape) - 1)] = random.awkward(200);
    return shape;
  }
};

TEST_P(VectorKernels, Functions) {
  struct Case {
    const char* op;
    double (*f)(double);
    /// The error is relative down to results of this size, and absolute below it.
    double floor;
    Attributes attributes = {};
  };
  const std::vector<Case> cases = {
      {"Abs", [](double x) { return std::abs(x); }, 0},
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

TEST_P(VectorKernels, ArithmeticThatBroadcasts) {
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

TEST_P(VectorKernels, Reductions) {
  const std::vector<std::pair<const char*, std::function<double(double, double)>>> cases = {
      {"ReduceSum", std::plus()}, {"ReduceMax", larger}, {"ReduceMin", smaller}};
  for (int i = 0; i < 90; ++i) {
    const auto& [op, f] = cases[i % cases.size()];
    const Tensor x = random.tensor(i < 3 ? Shape{2, 20'001} : random_shape());
    if (i % 5 == 4) x.data<float>()[random.between(0, x.size() - 1)] = NAN;
    Ints axes = iota(0, x.rank());
    std::erase_if(axes, [&](int64_t) { return random.flip(); });
    SCOPED_TRACE(text("{} of {} over {}", op, x.shape(), axes));
    TestGraph g;
    check(g, g.input(x).reduce(op, axes), reference::reduce(x, axes, f), 1e-4);
  }
}

TEST_P(VectorKernels, Softmax) {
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

TEST_P(VectorKernels, Norms) {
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

TEST_P(VectorKernels, Transposes) {
  for (int i = 0; i < 80; ++i) {
    Shape shape = random_shape();
    shape[0] = random.awkward(product(shape, 1) > 300 ? 8 : 140);
    Ints permutation = iota(0, std::ssize(shape));
    for (int64_t k = 1; k < std::ssize(shape); ++k) {
      std::swap(permutation[k], permutation[random.between(0, k)]);
    }
    const Tensor x = random.tensor(shape);
    SCOPED_TRACE(text("{} by {}", shape, permutation));
    TestGraph g;
    check(g, g.input(x).transpose(permutation), reference::transpose(x, permutation), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, VectorKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
