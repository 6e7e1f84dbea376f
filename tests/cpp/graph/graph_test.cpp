#include "graph/pattern.h"
#include "onnx/onnx.h"
#include "ops/registry.h"
#include "support/support.h"

namespace onward::testing {
namespace {

TEST(Dim, EqualExpressionsAreEqual) {
  const Dim a = Dim::unknown();
  const Dim b = Dim::unknown();
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a * b * 768 / (b * 64), a * 12);
  EXPECT_EQ((a + 1) / 2, (1 + a) / 2);
  EXPECT_EQ(min(a, a + b), a);
  EXPECT_EQ(broadcast(*broadcast(a, b), a), broadcast(b, a));
}

TEST(Dim, ClaimsOnlyWhatIsProven) {
  const Dim a = Dim::unknown();
  const Dim b = Dim::unknown();
  EXPECT_NE(a / 2 * 2, a);
  EXPECT_NE(broadcast(a, b), a);
  EXPECT_FALSE(differ(a, b) || (a - 1).is_nonnegative());
  EXPECT_TRUE(differ(a, -1) && differ(a + 1, a));
  EXPECT_FALSE((Dim(INT64_MAX) + 1).is_constant());
  EXPECT_EQ(Dim(-7) / 2, -4);
}

TEST(Inference, SeesThroughShapeArithmetic) {
  TestGraph g;
  const Expr x = g.input(Tensor(DType::kFloat32, {2, 3, 4}));
  const Expr wide = x.with("MatMul", g.b.constant(Tensor(DType::kFloat32, {4, 12})));
  const Expr batch = x.dims().with("Gather", g.b.integer(0)).unsqueeze({0});
  const Expr y = wide.with("Reshape", g.b.concat({batch, x.dim(1), g.b.ints({-1, 4})}));
  EXPECT_EQ(y->shape(), (Dims{x->dim(0), x->dim(1), 3, 4}));
}

TEST(Inference, NamesTheNodeAndTheFault) {
  TestGraph g;
  g.b.name_nodes("sum");
  const Expr floats = g.b.constant(Tensor::of<float>({1, 2}));
  EXPECT_TRUE(
      fails_with(ErrorCode::kInvalidGraph, "Add node 'sum': expected input 1 to be float32", [&] {
        floats + g.b.ints({1, 2});
      }));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidGraph, "cannot broadcast shapes [2] and [3]", [&] {
    floats + g.b.constant(Tensor::of<float>({1, 2, 3}));
  }));
}

TEST(Pattern, BacktracksOverCommutedOperands) {
  TestGraph g;
  const Expr a = g.input(Tensor::of<float>({1}));
  const Expr b = g.input(Tensor::of<float>({1}));
  const Pattern x = Pattern::any();
  const Pattern y = Pattern::any();
  const Match found = match((x + y) * call("Exp", {x}), b.then("Exp") * (a + b));
  ASSERT_TRUE(found);
  EXPECT_EQ(found[x], static_cast<Value*>(b));
  EXPECT_FALSE(match((x - y) * call("Exp", {x}), b.then("Exp") * (a - b)));
}

TEST(Pattern, AScalarMustNotAddAnAxis) {
  TestGraph g;
  const Expr x = g.input(Tensor::of<float>({1}));
  const Pattern doubled = Pattern::any() * 2;
  EXPECT_TRUE(match(doubled, x * g.b.constant(Tensor::of<float>({2}))));
  EXPECT_FALSE(match(doubled, x * g.b.constant(Tensor::of<float>({2}, {1, 1}))));
}

TEST(Onnx, AModelSurvivesSavingAndLoading) {
  Random random;
  TestGraph g;
  const Expr x = g.input(random.tensor({3, 100}));
  g.output(x.with("MatMul", g.b.constant(random.tensor({100, 70}))).then("Softmax"));
  g.output(g.b.constant(Tensor::of<int64_t>({-8, 7, 3}).cast(DType::kInt4)));
  g.output(x);
  const auto folder = std::filesystem::path(::testing::TempDir()) / "onward-round-trip";
  for (const bool external : {false, true}) {
    std::filesystem::create_directories(folder);
    onnx::save_model(g.model(), folder / "model.onnx", {.external_data = external});
    const Session loaded(onnx::load_model(folder / "model.onnx", {standard_ops()}),
                         {.providers = {cpu::make_provider()}});
    EXPECT_EQ(std::filesystem::remove_all(folder), external ? 3 : 2);
    EXPECT_TRUE(tensors_of(loaded.run(g.feeds())) == g.run());
  }
}

}  // namespace
}  // namespace onward::testing
