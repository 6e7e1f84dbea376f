// A row of a product has the same bits whatever other rows there are. Generation relies on that.

#include "ops/quantized/block_quantization.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

class RowInvariance : public EachIsa {
 protected:
  /// `multiply` builds a product of its argument, which has this depth.
  void check_rows(int64_t depth, const std::function<Expr(Builder&, Expr)>& multiply) {
    const Tensor x = random.tensor({random.between(7, 110), depth});
    const auto last_rows = [&](int64_t rows) {
      TestGraph g;
      const Tensor own = x.part((x.shape()[0] - rows) * depth, {rows, depth}).clone();
      g.output(multiply(g.b, fixed(g, own, DType::kFloat32)).slice(0, rows - 1, rows));
      return g.run(config(2))[0];
    };
    const Tensor alone = last_rows(1);
    for (const int64_t rows : {int64_t{3}, int64_t{5}, x.shape()[0]})
      EXPECT_TRUE(last_rows(rows) == alone) << rows << " rows of depth " << depth;
  }
};

TEST_P(RowInvariance, OfFloats) {
  for (int i = 0; i < 6; ++i) {
    precision = i % 2 == 0 && has_bf16() ? Precision::kBFloat16 : Precision::kFloat32;
    const int64_t depth = i < 2 ? 2 * random.between(520, 1100) : 2 * random.awkward(60);
    const Tensor weights = random.tensor({depth, random.between(1, 400)});
    const Tensor bias = random.tensor({weights.shape()[1]});
    check_rows(depth, [&](Builder& b, Expr x) {
      return (x.with("MatMul", b.constant(weights)) + b.constant(bias))
          .then(i < 3 ? "Relu" : "Tanh");
    });
  }
}

TEST_P(RowInvariance, OfBlockQuantizedWeights) {
  for (int i = 0; i < 12; ++i) {
    const int64_t bits = 2 << i % 3;
    const int64_t size = random.pick({16, 32, 128});
    const int64_t depth = random.between(1, 700);
    const Shape blocks = {random.between(1, 90), ceil_div(depth, size)};
    const Tensor codes =
        random.tensor({blocks[0], blocks[1], size * bits / 8}, 1000).cast(DType::kUInt8);
    const Tensor scales = random.tensor(blocks);
    const Tensor zeros = random.tensor(blocks, 3);
    const bool has_zeros = random.flip();
    check_rows(depth, [&](Builder& b, Expr x) {
      return b.op(ops::kMatMulNBits,
                  {x, b.constant(codes), b.constant(scales),
                   has_zeros ? static_cast<Value*>(b.constant(zeros)) : nullptr},
                  {{"K", depth},
                   {"N", blocks[0]},
                   {"bits", bits},
                   {"block_size", size},
                   {"accuracy_level", i % 2 == 0 ? 4 : 0}});
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, RowInvariance, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
