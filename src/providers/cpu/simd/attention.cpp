// The parts of attention that are not matrix products.

#include "providers/cpu/simd/attention.h"

#include "providers/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// Scales and masks the scores, and raises `tops` to the largest. It may pass over a NaN, which
/// then shows in the exponentials.
template <int kVectors>
ONWARD_INLINE void find_tops(const ScoreBlock& block, Vec (&tops)[kVectors]) {
  const Vec scale = splat(block.scale);
  float* scores = block.scores;
  const float* bias = block.bias;
  const float* kept = block.kept;
  const int64_t end = block.keys * kVectors * kLanes;
  for (int64_t row = 0; row < end; row += kVectors * kLanes) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t at = row + v * kLanes;
      Vec score = load(scores + at);
      if (kept != nullptr) score = hn::IfThenZeroElse(hn::Eq(load(kept + at), splat(0)), score);
      score = bias != nullptr ? hn::MulAdd(score, scale, load(bias + at)) : score * scale;
      store(score, scores + at);
      tops[v] = hn::Max(score, tops[v]);
    }
  }
}

template <int kVectors>
ONWARD_INLINE void find_plain_tops(const ScoreBlock& block, Vec (&tops)[kVectors]) {
  Vec unscaled[kVectors];
  ONWARD_UNROLL for (Vec& top : unscaled) top = splat(-kInfinity);
  const float* scores = block.scores;
  for (int64_t key = 0; key < block.keys; ++key) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v, scores += kLanes) unscaled[v] =
        hn::Max(load(scores), unscaled[v]);
  }
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) tops[v] =
      hn::Max(unscaled[v] * splat(block.scale), tops[v]);
}

ONWARD_INLINE void prefetch_row(const ScoreBlock::Upcoming& upcoming, int64_t row) {
  if (row >= upcoming.rows) return;
  const float* data = upcoming.data + row * upcoming.stride;
  for (int64_t i = 0; i < upcoming.columns; i += kCacheLine / 4) __builtin_prefetch(data + i, 0, 2);
}

template <int kVectors = kPanelVectors>
void softmax_block(const ScoreBlock& block) {
  if constexpr (kVectors > 1) {
    if (block.width < kVectors * kLanes) return softmax_block<kVectors - 1>(block);
  }
  Vec tops[kVectors];
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) tops[v] = load(block.max + v * kLanes);
  // Scores without a mask are scaled only as they become weights.
  const bool is_plain = block.bias == nullptr && block.kept == nullptr && block.scale > 0;
  is_plain ? find_plain_tops(block, tops) : find_tops(block, tops);
  const Vec scale = splat(is_plain ? block.scale : 1);

  Vec factors[kVectors];
  Vec sums[kVectors];
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec before = load(block.max + v * kLanes);
    store(tops[v], block.max + v * kLanes);
    // While all of a query's scores are masked there is nothing to subtract.
    tops[v] = hn::IfThenZeroElse(hn::Eq(tops[v], splat(-kInfinity)), tops[v]);
    factors[v] = softmax_weight(before - tops[v]);
    sums[v] = splat(0);
  }
  float* at = block.scores;
  int64_t prefetches = 0;
  for (const auto& upcoming : block.upcoming)
    prefetches = upcoming.rows > prefetches ? upcoming.rows : prefetches;
  for (int64_t key = 0, keys = block.keys; key < keys; ++key) {
    if (key < prefetches) {
      ONWARD_UNROLL for (const auto& upcoming : block.upcoming) prefetch_row(upcoming, key);
    }
    Vec weights[kVectors];
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
        softmax_weight(load(at + v * kLanes) * scale - tops[v]);
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v, at += kLanes) {
      store(weights[v], at);
      sums[v] = sums[v] + weights[v];
    }
  }
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
    float* sum = block.sum + v * kLanes;
    store(hn::MulAdd(load(sum), factors[v], sums[v]), sum);
  }
  at = block.result;
  for (int64_t row = 0, rows = block.result_rows; row < rows; ++row) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v, at += kLanes) store(load(at) * factors[v], at);
  }
}

MaskExtent mask_extent(const float* bias, int64_t keys) {
  // No score makes up the difference between these two.
  constexpr float kMasked = -1e30F;
  constexpr float kClearlyLive = -1e20F;
  int64_t plain = 0;
  while (plain + kLanes <= keys && hn::AllTrue(kTag, hn::Eq(load(bias + plain), splat(0)))) {
    plain += kLanes;
  }
  while (plain < keys && bias[plain] == 0) ++plain;
  int64_t live = keys;
  while (live >= kLanes && hn::AllTrue(kTag, hn::Le(load(bias + live - kLanes), splat(kMasked)))) {
    live -= kLanes;
  }
  while (live > 0 && bias[live - 1] <= kMasked) --live;
  return {plain, live > 0 && bias[live - 1] > kClearlyLive ? live : keys};
}

}  // namespace

void add_attention(Kernels& table) {
  table.softmax_block = softmax_block<>;
  table.mask_extent = mask_extent;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
