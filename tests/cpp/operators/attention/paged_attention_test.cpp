// Attention over a paged cache, against attention over a contiguous one in float64.

#include "ops/attention/paged_attention.h"

#include "ops/attention/causal_attention.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using ops::kBlockSlots;

/// A PagedCase is one sequence whose blocks lie out of order, in pools that are otherwise NaN.
struct PagedCase {
  /// Computes the last tokens, in spans of these lengths.
  Expr paged(TestGraph& g, const Ints& counts) const {
    const int64_t length = k.shape()[0];
    const int64_t blocks = ceil_div(length, kBlockSlots);
    Ints slots;
    for (int64_t i = 0; i < length; ++i)
      slots.push_back((blocks - i / kBlockSlots) * kBlockSlots + i % kBlockSlots);
    Ints spans;
    Ints tables;
    int64_t first = 0;
    for (const int64_t count : counts) {
      spans.insert(spans.end(), {first, count, length - q.shape()[0] + first});
      for (int64_t i = 0; i < blocks; ++i) tables.push_back(blocks - i);
      first += count;
    }
    const auto pool = [&](int64_t rows, int64_t columns) {
      const Shape shape = {blocks + 1, k.shape()[1], rows, columns};
      return g.input(Tensor::of(std::vector<float>(product(shape), NAN), shape).cast(cache));
    };
    const int64_t depth = k.shape()[2];
    const Values pools = g.b.node(ops::kWriteBlocks,
                                  {pool(depth, kBlockSlots), pool(kBlockSlots, depth), g.input(k),
                                   g.input(v), g.input(Tensor::of(slots))},
                                  {}, 2);
    return g.b.op(
        ops::kPagedAttention,
        {g.input(q), pools[0], pools[1], g.input(Tensor::of(spans, {std::ssize(counts), 3})),
         g.input(Tensor::of(tables, {std::ssize(counts), blocks})),
         sinks ? static_cast<Value*>(g.input(*sinks)) : nullptr},
        attributes);
  }

  Tensor exact() const {
    TestGraph g;
    const auto wide = [&](const Tensor& x) { return g.input(x.cast(DType::kFloat64)); };
    const auto cached = [&](const Tensor& x) {
      return wide(x.cast(cache)).transpose({1, 0, 2}).unsqueeze({0});
    };
    const Expr start = g.input(Tensor::of<int64_t>({k.shape()[0] - q.shape()[0]}));
    g.output(g.b.op(ops::kCausalAttention,
                    {wide(q).unsqueeze({0}), cached(k), cached(v), start, nullptr,
                     sinks ? static_cast<Value*>(wide(*sinks)) : nullptr},
                    attributes)
                 .squeeze({0}));
    return g.run()[0];
  }

  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> sinks;
  DType cache;
  Attributes attributes;
};

using PagedAttentionKernels = EachIsa;

TEST_P(PagedAttentionKernels, AQueryGetsTheSameBitsInAnySpan) {
  for (int i = 0; i < 18; ++i) {
    const int64_t tokens = i % 4 == 0 ? random.between(40, 70) : random.between(1, 9);
    const int64_t length = tokens + (i % 2 == 0 ? random.between(240, 600) : random.between(0, 70));
    const int64_t key_heads = random.between(1, 2);
    const int64_t heads = key_heads * random.pick({1, 3, 4, 7});
    const int64_t depth = i % 5 == 0 ? random.between(64, 82) : random.awkward(20);
    const PagedCase own = {random.tensor({tokens, heads, depth}),
                           random.tensor({length, key_heads, depth}),
                           random.tensor({length, key_heads, depth}),
                           random.flip() ? std::optional(random.tensor({heads})) : std::nullopt,
                           std::array{DType::kFloat32, DType::kFloat16, DType::kBFloat16}[i % 3],
                           {{"scale", 0.7},
                            {"softcap", i % 7 == 0 ? 1.5 : 0.0},
                            {"window", random.flip() ? -1 : random.between(1, length + 1)}}};
    SCOPED_TRACE(text("Q {}, K {}, case {}", own.q.shape(), own.k.shape(), i));
    TestGraph whole;
    check(whole, own.paged(whole, {tokens}), reference::Array(own.exact()), 1e-5);
    TestGraph apart;
    apart.output(own.paged(apart, Ints(tokens, 1)));
    EXPECT_TRUE(apart.run(config(2))[0] == whole.run(config(1))[0]);
  }
}

TEST_P(PagedAttentionKernels, AValueThatFloat16CannotHoldStaysFinite) {
  const Tensor one = Tensor::of<float>({1}, {1, 1, 1});
  const PagedCase own = {one, one, Tensor::of<float>({-1e6}, {1, 1, 1}), {}, DType::kFloat16, {}};
  TestGraph g;
  g.output(own.paged(g, {1}));
  EXPECT_TRUE(is_close(g.run(config(1))[0], {-65504}, 1e-6));
}

INSTANTIATE_TEST_SUITE_P(Isa, PagedAttentionKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
