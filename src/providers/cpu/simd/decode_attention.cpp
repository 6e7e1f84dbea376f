// Attention for a few queries. The depth lies along the vectors, and each key or value is read once
// for several queries, since reading them is what takes the time.

#include "providers/cpu/simd/attention.h"
#include "providers/cpu/simd/fold.h"
#include "providers/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// A tile has this many sums for each query: of as many keys, or of as many vectors of the result.
constexpr int kSums = 4;
constexpr int kMaxQueries = kHas32Registers ? 4 : 3;
/// Longer rows are not heads but those of a matrix, which are fetched this many floats ahead.
constexpr int64_t kLongRow = 256;
/// Keys and values are read as `kSums` runs at once, a row of each at a time. The hardware then
/// fetches half as much again as from one run, with or without prefetch instructions.
struct Runs {
  const Rows& rows;
  int64_t length;
  int64_t begin;
  int64_t end;
};

template <class Body>
ONWARD_INLINE void for_each_block(const Rows& rows, const Body& body) {
  const int64_t length = (rows.count + kSums - 1) / kSums;
  // This many rows of each run stay in the L1 cache while the tiles take turns. Long rows are read
  // side by side, so each would be a run of its own.
  const int64_t block = rows.length > kLongRow ? 1 : 4;
  for (int64_t i = 0; i < length; i += block) body(Runs{rows, length, i, least(i + block, length)});
}

/// Calls `body.operator()<queries>(first)` for tiles of nearly equal heights.
template <class Body>
ONWARD_INLINE void for_each_tile(int64_t count, const Body& body) {
  for (int64_t first = 0, tiles = (count + kMaxQueries - 1) / kMaxQueries; tiles > 0; --tiles) {
    const int64_t queries = (count - first + tiles - 1) / tiles;
    if (queries == 1) body.template operator()<1>(first);
    if (queries == 2) body.template operator()<2>(first);
    if (queries == 3) body.template operator()<3>(first);
    if constexpr (kMaxQueries == 4) {
      if (queries == 4) body.template operator()<4>(first);
    }
    first += queries;
  }
}

template <int kQueries>
ONWARD_INLINE void dot_tile(const float* queries, int64_t query_stride, const Runs& keys,
                            float* scores, int64_t stride) {
  for (int64_t i = keys.begin; i < keys.end; ++i) {
    int64_t key_rows[kSums];
    Vec sums[kQueries][kSums];
    ONWARD_UNROLL for (int k = 0; k < kSums; ++k) {
      key_rows[k] = least(i + k * keys.length, keys.rows.count - 1);
      ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) sums[q][k] = splat(0);
    }
    for_each_span(keys.rows.length, [&](auto span) {
      Vec own[kQueries];
      ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) own[q] =
          span.get(queries + q * query_stride);
      ONWARD_UNROLL for (int k = 0; k < kSums; ++k) {
        const Vec key = span.get(keys.rows.data + key_rows[k] * keys.rows.stride);
        ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) sums[q][k] =
            hn::MulAdd(own[q], key, sums[q][k]);
      }
    });
    ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) {
      float totals[kSums];
      store_sums(sums[q], totals);
      ONWARD_UNROLL for (int k = 0; k < kSums; ++k) scores[q * stride + key_rows[k]] = totals[k];
    }
  }
}

void dot_rows(const Rows& queries, const Rows& keys, float* scores, int64_t stride) {
  for_each_block(keys, [&](const Runs& block) {
    for_each_tile(queries.count, [&]<int kQueries>(int64_t query) {
      dot_tile<kQueries>(queries.data + query * queries.stride, queries.stride, block,
                         scores + query * stride, stride);
    });
  });
}

/// Adds to `kVectors` vectors of each row of the result, from `span` on.
template <int kQueries, int kVectors, class Span>
ONWARD_INLINE void weigh_strip(const float* weights, int64_t stride, const Runs& values, Span span,
                               float* y) {
  const Rows& rows = values.rows;
  Vec sums[kQueries][kVectors];
  ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[q][v] =
        span.get(y + q * rows.length + v * kLanes);
  }
  for (int64_t step = values.begin; step < values.end; ++step) {
    for (int64_t i = step; i < rows.count; i += values.length) {
      Vec own[kQueries];
      ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) own[q] = splat(weights[q * stride + i]);
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        const float* row = rows.data + i * rows.stride + v * kLanes;
        if (rows.length > kLongRow && v * kLanes % (kCacheLine / 4) == 0)
          __builtin_prefetch(row + span.start + kLongRow);
        const Vec value = span.get(row);
        ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) sums[q][v] =
            hn::MulAdd(own[q], value, sums[q][v]);
      }
    }
  }
  ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
        span.put(sums[q][v], y + q * rows.length + v * kLanes);
  }
}

template <int kQueries>
void weigh_tile(const float* weights, int64_t stride, const Runs& values, float* y) {
  int64_t start = 0;
  for (; start + kSums * kLanes <= values.rows.length; start += kSums * kLanes)
    weigh_strip<kQueries, kSums>(weights, stride, values, Span<true>{start, kLanes}, y);
  for_each_span(
      values.rows.length,
      [&](auto span) { weigh_strip<kQueries, 1>(weights, stride, values, span, y); }, start);
}

void weigh_rows(const Rows& weights, const Rows& values, float* y) {
  for_each_span(weights.count * values.length, [&](auto span) { span.put(splat(0), y); });
  for_each_block(values, [&](const Runs& block) {
    for_each_tile(weights.count, [&]<int kQueries>(int64_t query) {
      weigh_tile<kQueries>(weights.data + query * weights.stride, weights.stride, block,
                           y + query * values.length);
    });
  });
}

/// The largest may pass over a NaN, which then shows in the sum.
Exponentials exponentiate_scores(float* scores, int64_t count) {
  const float top = max_of(fold(
      count, splat(-kInfinity), [](Vec a, Vec b) { return hn::Max(a, b); },
      [&](auto span) { return span.get(scores); }));
  const Vec shift = splat(top == -kInfinity ? 0 : top);
  return {top, sum_over(count, [&](auto span) {
            const Vec weight = softmax_weight(span.get(scores) - shift);
            span.put(weight, scores);
            return weight;
          })};
}

}  // namespace

void add_decode_attention(Kernels& table) {
  table.dot_rows = dot_rows;
  table.exponentiate = exponentiate_scores;
  table.weigh_rows = weigh_rows;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
