// Matrix products, against the plain reference.

#include "support/product_fixture.h"

namespace onward::testing {
namespace {

using ProductKernels = WindowsAndEpilogues;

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

TEST_P(ProductKernels, FewColumnsFewRowsAndDoubles) {
  for (int i = 0; i < 45; ++i) {
    const int64_t m = i % 3 == 1 ? random.between(1, 8) : random.awkward(100);
    const int64_t k = random.awkward(300);
    const int64_t n = i % 3 == 0 || i % 6 == 2 ? random.between(1, 4) : random.awkward(150);
    SCOPED_TRACE(text("{} x {} x {}", m, k, n));
    const DType dtype = i % 3 == 2 ? DType::kFloat64 : DType::kFloat32;
    const Tensor a = random.tensor({m, k}).cast(dtype);
    const Tensor b = random.tensor({k, n}).cast(dtype);
    TestGraph g;
    const Expr left = g.input(a);
    check(g, left.with("MatMul", random.flip() ? g.input(b) : g.b.constant(b)),
          reference::matmul(a, b), i % 3 == 2 ? 1e-12 : tolerance(k));
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, ProductKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
