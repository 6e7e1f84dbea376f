// Products with block-quantized weights, against their decomposition in float64.

#include <cmath>

#include "ops/quantized/block_quantization.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

class BlockQuantizedKernels : public EachIsa {
 protected:
  Tensor bytes(const Shape& shape) {
    Tensor tensor(DType::kUInt8, shape);
    for (uint8_t& byte : tensor.span<uint8_t>())
      byte = static_cast<uint8_t>(random.between(0, 255));
    return tensor;
  }

  /// Each span of 32 has a 127, so rounding it to 8 bits changes nothing.
  Tensor whole_numbers(int64_t rows, int64_t k) {
    Tensor x(DType::kFloat32, {rows, k});
    const bool is_extreme = random.between(0, 3) == 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      x.data<float>()[i] =
          static_cast<float>(is_extreme || i % k % 32 == 0 ? -127 : random.between(-127, 127));
    }
    return x;
  }
};

TEST_P(BlockQuantizedKernels, BlockProducts) {
  for (int i = 0; i < 54; ++i) {
    const int64_t bits = 2 << i % 3;
    const int64_t rows = i / 3 % 3 == 0 ? 1
                         : i < 9        ? random.between(97, 110)
                                        : random.between(2, 9);
    const int64_t accuracy = i / 9 % 2 == 0 ? 4 : 0;
    const int64_t block = random.pick({16, 32, 32, 128});
    const int64_t k = i % 10 == 9 ? random.between(1025, 1100) : random.awkward(200);
    const int64_t n = random.awkward(70);
    const int64_t blocks = ceil_div(k, block);
    const Tensor codes = bytes({n, blocks, block * bits / 8});
    if (i % 4 == 0) std::ranges::fill(codes.span<uint8_t>(), random.pick({0, 255}));
    const DType kept = random.flip() ? DType::kBFloat16 : DType::kFloat32;
    const Tensor scales =
        random.tensor({n, blocks}, 0.01F / static_cast<float>(k << bits)).cast(kept);
    const Tensor zeros = i / 18 == 1 ? bytes({n, ceil_div(blocks * bits, 8)})
                                     : random.tensor({n, blocks}, 4).cast(kept);
    const Tensor x = whole_numbers(rows, k);
    const Tensor bias = random.tensor({n}, 0.01F);
    const Tensor residual = random.tensor({rows, n}, 0.01F);
    SCOPED_TRACE(text("{} bits, block {}, {}x{}x{}, case {}", bits, block, rows, k, n, i));
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          Value* zero = i < 18
                            ? nullptr
                            : static_cast<Value*>(g.b.constant(i < 36 ? zeros : zeros.cast(dtype)));
          const Expr y =
              g.b.op(ops::kMatMulNBits,
                     {fixed(g, x, dtype), g.b.constant(codes), g.b.constant(scales.cast(dtype)),
                      zero, nullptr, g.b.constant(bias.cast(dtype))},
                     {{"K", k},
                      {"N", n},
                      {"bits", bits},
                      {"block_size", block},
                      {"accuracy_level", accuracy}});
          return (y + fixed(g, residual, dtype)).then("Tanh");
        },
        2e-6);
    EXPECT_EQ(ops(), "BlockLinear");
  }
}

TEST_P(BlockQuantizedKernels, ANanIsNotRoundedAway) {
  for (const float odd : {NAN, HUGE_VALF}) {
    TestGraph g;
    const Tensor x = random.tensor({2, 64});
    x.data<float>()[random.between(0, 63)] = odd;
    g.output(
        g.b.op(ops::kMatMulNBits,
               {g.input(x), g.b.constant(bytes({3, 2, 32})), g.b.constant(random.tensor({3, 2}))},
               {{"K", 64}, {"N", 3}, {"bits", 8}, {"block_size", 32}, {"accuracy_level", 4}}));
    const std::vector<double> y = g.run(config(1))[0].to_doubles();
    for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(std::isfinite(y[i]), i >= 3);
  }
}

TEST_P(BlockQuantizedKernels, AGatedPairOfProductsIsOneNode) {
  for (int i = 0; i < 12; ++i) {
    const int64_t k = 32 * random.between(1, 20);
    const int64_t n = random.awkward(300);
    const Tensor x = whole_numbers(i % 3 == 0 ? 1 : random.between(2, 9), k);
    const std::array codes = {bytes({n, k / 32, 16}), bytes({n, k / 32, 16})};
    const Tensor scales = random.tensor({n, k / 32}, 0.002F / static_cast<float>(k));
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          const Expr input = fixed(g, x, dtype);
          const auto times = [&](const Tensor& weights) {
            return g.b.op(ops::kMatMulNBits,
                          {input, g.b.constant(weights), g.b.constant(scales.cast(dtype))},
                          {{"K", k},
                           {"N", n},
                           {"bits", 4},
                           {"block_size", 32},
                           {"accuracy_level", i % 2 * 4}});
          };
          return times(codes[0]).then("Sigmoid") * times(codes[1]);
        },
        2e-6);
    EXPECT_EQ(ops(), "BlockLinear");
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, BlockQuantizedKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
