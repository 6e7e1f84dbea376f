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
/// This many rows stay in the L1 cache while the tiles take turns, and the next ones are fetched.
constexpr int64_t kBlock = 16;

/// Stores the sum of each vector's lanes.
ONWARD_INLINE void store_sums(const Vec (&v)[kSums], float* sums) {
#if HWY_TARGET == HWY_SCALAR
  ONWARD_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = sum_of(v[i]);
#else
  const auto pair = [](Vec a, Vec b) {
    return hn::InterleaveLower(kTag, a, b) + hn::InterleaveUpper(kTag, a, b);
  };
  float lanes[kLanes];  // Each four have a part of each sum.
  store(pair(pair(v[0], v[2]), pair(v[1], v[3])), lanes);
  constexpr hn::Full128<float> kFour;
  auto total = hn::LoadU(kFour, lanes);
  ONWARD_UNROLL for (int i = kSums; i < kLanes; i += kSums) total =
      total + hn::LoadU(kFour, lanes + i);
  hn::StoreU(total, kFour, sums);
#endif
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
void dot_tile(const Rows& queries, const Rows& keys, float* scores, int64_t stride) {
  const int64_t ahead = kBlock * keys.stride;
  for (int64_t first = 0; first < keys.count; first += kSums) {
    const float* rows[kSums];
    Vec sums[kQueries][kSums];
    ONWARD_UNROLL for (int k = 0; k < kSums; ++k) {
      rows[k] = keys.data + least(first + k, keys.count - 1) * keys.stride;
      ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) sums[q][k] = splat(0);
    }
    for_each_span(keys.length, [&](auto span) {
      Vec own[kQueries];
      ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) own[q] =
          span.get(queries.data + q * queries.stride);
      ONWARD_UNROLL for (int k = 0; k < kSums; ++k) {
        __builtin_prefetch(rows[k] + ahead + span.start);
        const Vec key = span.get(rows[k]);
        ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) sums[q][k] =
            hn::MulAdd(own[q], key, sums[q][k]);
      }
    });
    ONWARD_UNROLL for (int q = 0; q < kQueries; ++q)
        store_sums(sums[q], scores + q * stride + first);
  }
}

Rows rows_from(const Rows& rows, int64_t first, int64_t most) {
  return {rows.data + first * rows.stride, rows.stride, least(most, rows.count - first),
          rows.length};
}

void dot_rows(const Rows& queries, const Rows& keys, float* scores, int64_t stride) {
  for (int64_t key = 0; key < keys.count; key += kBlock) {
    for_each_tile(queries.count, [&]<int kQueries>(int64_t query) {
      dot_tile<kQueries>(rows_from(queries, query, kQueries), rows_from(keys, key, kBlock),
                         scores + query * stride + key, stride);
    });
  }
}

/// Adds to `kVectors` vectors of each row of the result, from `span` on.
template <int kQueries, int kVectors, class Span>
ONWARD_INLINE void weigh_strip(const Rows& weights, const Rows& values, Span span, float* y) {
  Vec sums[kQueries][kVectors];
  ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[q][v] =
        span.get(y + q * values.length + v * kLanes);
  }
  const int64_t ahead = kBlock * values.stride + span.start;
  const float* row = values.data;
  for (int64_t i = 0; i < values.count; ++i, row += values.stride) {
    Vec own[kQueries];
    ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) own[q] =
        splat(weights.data[q * weights.stride + i]);
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      if (v * kLanes % (kCacheLine / 4) == 0) __builtin_prefetch(row + ahead + v * kLanes);
      const Vec value = span.get(row + v * kLanes);
      ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) sums[q][v] =
          hn::MulAdd(own[q], value, sums[q][v]);
    }
  }
  ONWARD_UNROLL for (int q = 0; q < kQueries; ++q) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
        span.put(sums[q][v], y + q * values.length + v * kLanes);
  }
}

template <int kQueries>
void weigh_tile(const Rows& weights, const Rows& values, float* y) {
  int64_t start = 0;
  for (; start + kSums * kLanes <= values.length; start += kSums * kLanes)
    weigh_strip<kQueries, kSums>(weights, values, Span<true>{start, kLanes}, y);
  for_each_span(
      values.length, [&](auto span) { weigh_strip<kQueries, 1>(weights, values, span, y); }, start);
}

void weigh_rows(const Rows& weights, const Rows& values, float* y) {
  for_each_span(weights.count * values.length, [&](auto span) { span.put(splat(0), y); });
  for (int64_t key = 0; key < values.count; key += kBlock) {
    for_each_tile(weights.count, [&]<int kQueries>(int64_t query) {
      Rows own = rows_from(weights, query, kQueries);
      own.data += key;
      weigh_tile<kQueries>(own, rows_from(values, key, kBlock), y + query * values.length);
    });
  }
}

/// The largest may pass over a NaN, which then shows in the sum.
Exponentials exponentiate(float* scores, int64_t count) {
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

void add_few_queries(Kernels& table) {
  table.dot_rows = dot_rows;
  table.exponentiate = exponentiate;
  table.weigh_rows = weigh_rows;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
