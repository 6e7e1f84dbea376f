// Attention, against the plain references.

#include <cmath>

#include "ops/attention/attention.h"
#include "support/kernel_fixture.h"

namespace onward::testing {
namespace {

using reference::Array;

class AttentionKernels : public EachIsa {
 protected:
  /// Keeps a run of keys at the start of each row: as padding does, or a causal mask, or none.
  Tensor leading_mask(int64_t batch, int64_t queries, int64_t keys) {
    const bool is_causal = random.flip();
    Tensor mask(DType::kBool, {batch, 1, is_causal ? queries : 1, keys});
    uint8_t* keep = mask.data<uint8_t>();
    for (int64_t i = 0; i < batch; ++i) {
      const int64_t length = random.pick({keys, random.between(0, keys)});
      for (int64_t query = 0; query < mask.shape()[2]; ++query) {
        const int64_t end = is_causal ? std::min(length, keys - queries + query + 1) : length;
        for (int64_t key = 0; key < keys; ++key) *keep++ = key < end ? 1 : 0;
      }
    }
    return mask;
  }
};

TEST_P(AttentionKernels, AnyLayoutAndBias) {
  for (int i = 0; i < 30; ++i) {
    const bool is_long = i % 6 == 0;  // These cases have more than one block of keys.
    const int64_t batch = is_long ? 1 : random.between(1, 2);
    const int64_t heads = random.between(1, is_long ? 1 : 3);
    const int64_t queries = random.awkward(is_long ? 14 : 60);
    const int64_t keys = is_long ? random.between(513, 1200) : random.awkward(70);
    const int64_t depth = random.awkward(20);
    const int64_t shared_heads = random.flip() ? heads : 1;
    const Tensor q = random.tensor({batch, queries, heads, depth}, 2);
    const Tensor k = random.tensor({batch, shared_heads, depth, keys}, 2);
    const Tensor v = random.tensor({batch, shared_heads, keys, random.awkward(70)});
    const Tensor bias = random.tensor(
        {random.pick({1, batch}), 1, random.pick({1, queries}), random.pick({1, keys, keys})});
    // Masks whole blocks of keys, and at times a whole row.
    std::fill_n(bias.data<float>(), random.between(0, bias.shape()[3]), -HUGE_VALF);
    const bool zeroes = random.flip();
    SCOPED_TRACE(text("Q {}, V {}, bias {}", q.shape(), v.shape(), bias.shape()));

    const Ints swap = {0, 2, 1, 3};
    Array weights = softmax(zip(matmul(reference::transpose(q, swap), k), bias,
                                [](double score, double added) { return score / 2 + added; }));
    if (zeroes) weights = map(weights, [](double x) { return std::isnan(x) ? 0 : x; });
    TestGraph g;
    const Expr y = g.b.op(
        ops::kScaledAttention,
        {g.input(q).transpose(swap), g.input(k).transpose({0, 1, 3, 2}), g.input(v), g.input(bias)},
        {{"scale", 0.5}, {"zero_nan_rows", zeroes}});
    check(g, y.transpose(swap), transpose(matmul(weights, v), swap), 1e-5);
  }
}

TEST_P(AttentionKernels, MaskedKeys) {
  for (int i = 0; i < 24; ++i) {
    const int64_t batch = random.between(1, 2);
    const int64_t queries =
        i % 3 == 0 ? random.between(1, 4) : random.awkward(i % 8 == 1 ? 140 : 40);
    const int64_t keys = random.awkward(i % 4 == 1 ? 300 : 50);
    const int64_t depth = random.awkward(34);
    const Tensor q = random.tensor({batch, 2, queries, depth}, 2);
    const Tensor k = random.tensor({batch, 2, keys, depth}, 2);
    const Tensor v = random.tensor({batch, 2, keys, random.awkward(34)});
    const Tensor mask = leading_mask(batch, queries, keys);
    // With the lowest number, a row that has no key left weighs them all alike.
    const float fill = std::array{-HUGE_VALF, std::numeric_limits<float>::lowest(), -2.0F,
                                  0.0F}[random.between(0, 3)];
    const bool replaces = random.flip();
    SCOPED_TRACE(text("Q {}, V {}, mask {} of {}", q.shape(), v.shape(), mask.shape(), fill));

    const Array scores = zip(reference::matmul(q, reference::transpose(k, {0, 1, 3, 2})), mask,
                             [&](double score, double keep) {
                               return keep != 0 ? score / 4 : replaces ? fill : score / 4 + fill;
                             });
    TestGraph g;
    const Expr keep = g.input(mask);
    const Expr bias =
        g.b.where(keep, g.b.scalar(DType::kFloat32, 0), g.b.scalar(DType::kFloat32, fill));
    const Expr y = g.b.op(
        ops::kScaledAttention,
        {g.input(q), g.input(k), g.input(v), bias, replaces ? keep : static_cast<Value*>(nullptr)},
        {{"scale", 0.25}});
    ASSERT_NO_FATAL_FAILURE(check(g, y, matmul(softmax(scores), v), 1e-5));
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, AttentionKernels, EachIsa::all(), EachIsa::name);

}  // namespace
}  // namespace onward::testing
