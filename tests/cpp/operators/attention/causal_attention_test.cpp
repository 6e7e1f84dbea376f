// Attention over a cache, and rotary embeddings, against their decompositions in float64. The tests
// in tests/python/operators check those against onnxruntime.

#include <cmath>

#include "ops/attention/attention.h"
#include "ops/attention/causal_attention.h"
#include "ops/attention/heads.h"
#include "ops/attention/rotary.h"
#include "ops/decomposition.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using CausalAttentionKernels = EachIsa;

TEST_P(CausalAttentionKernels, CausalAttention) {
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

TEST_P(CausalAttentionKernels, AttentionReadsTheFirstKeysOfSharedHeadsInPlace) {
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

TEST_P(CausalAttentionKernels, Rotation) {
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

INSTANTIATE_TEST_SUITE_P(Isa, CausalAttentionKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
