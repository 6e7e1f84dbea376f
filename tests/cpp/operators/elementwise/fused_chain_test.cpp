// Random chains of elementwise operators and reductions. Fused, they give the bits of the plain
// run.

#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

class FusedChainKernels : public EachIsa {
 protected:
  /// Returns a new input that broadcasts to `shape`, a number, or an earlier value.
  Expr operand(TestGraph& g, Shape shape, const std::vector<Expr>& earlier) {
    const int64_t kind = random.between(0, 3);
    if (kind == 0) return earlier[random.between(0, std::ssize(earlier) - 1)];
    if (kind == 1) return earlier[0].like(1.5);
    for (int64_t& size : shape) size = random.flip() ? size : 1;
    return g.input(random.tensor(shape, 2));
  }

  Expr step(TestGraph& g, const Shape& shape, const std::vector<Expr>& earlier) {
    const auto pick = [&](std::initializer_list<const char*> names) {
      return names.begin()[random.between(0, std::ssize(names) - 1)];
    };
    const Expr x = earlier.back();
    const Expr other = operand(g, shape, earlier);
    switch (random.between(0, 5)) {
      case 0:
        return x.then(pick({"Tanh", "Relu", "Erf", "Neg"}));
      case 1:
        return g.b.where(x.with(pick({"Less", "Greater", "GreaterOrEqual", "Equal"}), other), x,
                         operand(g, shape, earlier));
      case 2:
        return x.reduce(pick({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}), {-1}) + other;
      case 3: {
        const Expr zero = g.b.scalar(random.flip() ? DType::kInt8 : DType::kUInt8, 100);
        const Expr codes = g.b.op("QuantizeLinear", {x, x.like(0.03), zero});
        return g.b.op("DequantizeLinear", {codes, x.like(0.02), zero});
      }
      default:
        return other.with(pick({"Add", "Sub", "Mul", "Max", "Min"}), x);
    }
  }
};

TEST_P(FusedChainKernels, RandomChains) {
  int fused = 0;
  for (int i = 0; i < 80; ++i) {
    Shape shape = {random.awkward(4), random.awkward(i % 8 == 0 ? 900 : 9), random.awkward(40)};
    if (i % 8 == 1) shape.back() = random.between(500, 7000);
    TestGraph g;
    std::vector<Expr> values = {g.input(random.tensor(shape, 2))};
    for (int64_t n = i % 8 == 2 ? 30 : random.between(1, 6); n > 0; --n)
      values.push_back(step(g, shape, values));
    g.output(values.back());
    const Tensor plain = g.run(config(1, OptimizationLevel::kNone))[0];
    SCOPED_TRACE(text("{} on {}", ops_of(*g.model().graph), shape));
    for (const int threads : {1, 3}) {
      const auto session = g.session(config(threads));
      ASSERT_TRUE(is_close(session->run(g.feeds())[0].tensor(), plain.to_doubles(), 0));
      fused += ops_of(session->graph()).find("FusedChain") != std::string::npos ? 1 : 0;
    }
  }
  EXPECT_GT(fused, 80);
}

TEST_P(FusedChainKernels, RowsOfOtherLengthsAndOfNone) {
  for (const int64_t length : {0, 1, 37}) {
    const Tensor x = random.tensor({5, length});
    const Tensor other = random.tensor({5, 3});
    TestGraph g;
    const Expr sums = g.input(x).then("Neg").reduce("ReduceSum", {-1});
    reference::Array expected(other);
    for (int64_t i = 0; i < 15; ++i) {
      for (int64_t j = 0; j < length; ++j)
        expected.values[i] -= x.data<float>()[i / 3 * length + j];
    }
    check(g, sums + g.input(other), expected, 1e-5);
    EXPECT_EQ(ops(), "FusedChain");
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, FusedChainKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
