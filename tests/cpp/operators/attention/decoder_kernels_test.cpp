// The kernels of language models, against the same graphs in float64, which run through their
// decompositions. The tests in tests/python/operators check those against onnxruntime.

#include <cmath>

#include "support/kernel_fixture.h"
#include "ops/attention/attention.h"
#include "ops/quantized/block_quantization.h"
#include "ops/attention/causal_attention.h"
#include "ops/decomposition.h"
#include "ops/attention/heads.h"
#include "ops/attention/rotary.h"

namespace onward::testing {
namespace {

class DecoderKernels : public EachIsa {
 protected:
  /// `build` gets a graph, and the type for its floats.
  void check_in_float32(const std::function<Expr(TestGraph&, DType)>& build, double tolerance) {
    TestGraph exact;
    exact.output(build(exact, DType::kFloat64));
    const Tensor expected = exact.run()[0];
    TestGraph g;
    check(g, build(g, DType::kFloat32), reference::Array(expected), tolerance);
  }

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

  static Expr fixed(TestGraph& g, const Tensor& tensor, DType dtype) {
    const Expr x = g.input(tensor.cast(dtype));
    x->facts.shape = to_dims(tensor.shape());
    return x;
  }
};

TEST_P(DecoderKernels, BlockProducts) {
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

TEST_P(DecoderKernels, ANanIsNotRoundedAway) {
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

TEST_P(DecoderKernels, CausalAttention) {
  for (int i = 0; i < 24; ++i) {
    const int64_t batch = random.pick({1, 2, 5});
    const int64_t queries = i % 2 == 0   ? 1
                            : i % 6 == 1 ? random.between(65, 80)
                                         : random.between(2, 9);
    const int64_t capacity =
        queries + (i % 3 == 0 ? random.between(257, 600) : random.between(0, 40));
    const int64_t key_heads = random.between(1, 2);
    const int64_t heads = key_heads * random.pick({1, 3, 4, 7});
    const int64_t depth = i % 8 < 2 ? random.between(64, 70) : random.awkward(20);
    Ints starts(batch);
    for (int64_t& start : starts) start = random.between(0, capacity - queries);
    starts[0] = capacity - queries;
    const std::vector<Tensor> given = {
        random.tensor({batch, queries, heads, depth}),
        random.tensor({batch, key_heads, capacity, depth}),
        random.tensor({batch, key_heads, capacity, depth}),
        random.tensor({random.pick({1, batch}), random.pick({1, heads}), queries, capacity}),
        random.tensor({heads})};
    const Attributes attributes = {{"scale", 0.7},
                                   {"softcap", i % 5 == 0 ? 1.5 : 0.0},
                                   {"window", i % 4 < 2 ? -1 : random.between(1, capacity + 1)}};
    const bool has_bias = random.flip();
    const bool has_sinks = random.flip();
    SCOPED_TRACE(text("Q {}, cache {}, case {}", given[0].shape(), given[1].shape(), i));
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          const auto in = [&](size_t k, bool is_given = true) -> Value* {
            return is_given ? static_cast<Value*>(fixed(g, given[k], dtype)) : nullptr;
          };
          return g.b.op(
              ops::kCausalAttention,
              {in(0), in(1), in(2), g.input(Tensor::of(starts)), in(3, has_bias), in(4, has_sinks)},
              attributes);
        },
        1e-5);
    EXPECT_EQ(ops(), "CausalAttention");
  }
}

TEST_P(DecoderKernels, AttentionReadsTheFirstKeysOfSharedHeadsInPlace) {
  for (const int64_t queries : {1, 2, 20}) {
    const Tensor q = random.tensor({2, 6, queries, 8});
    const Tensor k = random.tensor({2, 2, 400, 8});
    const Tensor v = random.tensor({2, 2, 400, 8});
    const Tensor bias = random.tensor({2, 1, queries, random.between(1, 400)});
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          const Expr mask = g.input(bias.cast(dtype));
          const Expr queried = fixed(g, q, dtype);
          const auto used = [&](const Tensor& cache) {
            return ops::repeat_heads(
                ops::slice_between(fixed(g, cache, dtype), 2, g.b.ints({0}), mask.dim(3)), queried);
          };
          return g.b.op(ops::kScaledAttention, {queried, used(k), used(v), mask});
        },
        1e-5);
    EXPECT_EQ(count_nodes([](const Node& node) { return node.is("Expand") || node.is("Slice"); }),
              0)
        << ops();
  }
}

TEST_P(DecoderKernels, Rotation) {
  for (const bool interleaved : {false, true}) {
    const int64_t pairs = random.awkward(20);
    const Tensor x = random.tensor({2, 3, 4, 2 * pairs + random.pick({0, 3})});
    const Shape shape = {random.pick({1, 2}), random.pick({1, 3}), random.pick({1, 4}), pairs};
    const Tensor cos = random.tensor(shape);
    const Tensor sin = random.tensor(shape);
    check_in_float32(
        [&](TestGraph& g, DType dtype) {
          return ops::rotate(fixed(g, x, dtype), fixed(g, cos, dtype), fixed(g, sin, dtype),
                             interleaved);
        },
        1e-6);
    EXPECT_EQ(ops(), "Rotate");
  }
}

INSTANTIATE_TEST_SUITE_P(Each, DecoderKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
