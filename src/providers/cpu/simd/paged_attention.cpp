// Attention over a paged cache. Both products add their terms one after another, whatever the size
// of the tile. So a query gets the same bits while decoding as it does in a chunk of a prompt.

#include "providers/cpu/simd/paged_attention.h"

#include "providers/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

using ops::kBlockSlots;

constexpr int kPagedTileRows = 6;

/// Returns how many vectors of sums the registers hold for each of a tile's rows.
constexpr int paged_tile_vectors(int rows) { return kHas32Registers || rows <= 3 ? 4 : 2; }

/// A BlockPrefetcher brings in the same part of several blocks, at the pace at which one is read.
struct BlockPrefetcher {
  /// This is null if there is nothing to prefetch.
  const void* const* blocks;
  int64_t offset;
};

/// A CachedMatrix is a block of the cache, or some columns of one.
template <class Element>
struct CachedMatrix {
  const Element* data;
  int64_t stride;
  BlockPrefetcher& prefetcher;
};

/// Adds a @ b to the sums, where `a` has `count` columns.
template <int kRows, int kVectors, class Element>
ONWARD_INLINE void add_cached_product(const float* a, int64_t a_stride, CachedMatrix<Element> b,
                                      int64_t count, Vec (&sums)[kRows][kVectors]) {
  constexpr int64_t kPace = kVectors * kLanes * sizeof(Element) / kPrefetchedBlocks;
  const void* const* upcoming = b.prefetcher.blocks;
  int64_t offset = b.prefetcher.offset;
  b.prefetcher.offset += count * kPace;
  uintptr_t starts[kPrefetchedBlocks] = {};
  if (upcoming != nullptr) __builtin_memcpy(starts, upcoming, sizeof starts);
  for (const float* end = a + count; a != end; ++a, b.data += b.stride, offset += kPace) {
    if (upcoming != nullptr) {
      ONWARD_UNROLL for (const uintptr_t start : starts)
          __builtin_prefetch(reinterpret_cast<const void*>(start + offset));
    }
    // Whichever operand takes fewer registers is held while the other goes past.
    if constexpr (kRows < kVectors) {
      Vec own[kRows];
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) own[r] = splat(a[r * a_stride]);
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec x = load_widened(b.data + v * kLanes);
        ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] =
            hn::MulAdd(own[r], x, sums[r][v]);
      }
    } else {
      Vec x[kVectors];
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) x[v] = load_widened(b.data + v * kLanes);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec own = splat(a[r * a_stride]);
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
            hn::MulAdd(own, x[v], sums[r][v]);
      }
    }
  }
}

/// Scores a block of keys for the queries from `row` on.
template <int kRows, class Element>
void score_block(const Partition& p, int64_t row, int64_t block, CachedMatrix<Element> keys) {
  constexpr int kVectors = least(paged_tile_vectors(kRows), kBlockSlots / kLanes);
  const Vec scale = splat(p.scale);
  float* scores = p.scores + row * kScoreStride + block * kBlockSlots;
  for (int64_t key = 0; key < kBlockSlots; key += kVectors * kLanes) {
    Vec sums[kRows][kVectors];
    ONWARD_UNROLL for (auto& own : sums) { ONWARD_UNROLL for (Vec& sum : own) sum = splat(0); }
    add_cached_product(p.queries + row * p.depth, p.depth,
                       CachedMatrix<Element>{keys.data + key, kBlockSlots, keys.prefetcher},
                       p.depth, sums);
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
          store(sums[r][v] * scale, scores + r * kScoreStride + key + v * kLanes);
    }
  }
}

template <int kRows, int kVectors, class Element>
ONWARD_INLINE void weigh_columns(const float* weights, CachedMatrix<Element> values, int64_t count,
                                 float* state, int64_t stride) {
  Vec sums[kRows][kVectors];
  ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
        load(state + r * stride + v * kLanes);
  }
  add_cached_product(weights, kScoreStride, values, count, sums);
  ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
        store(sums[r][v], state + r * stride + v * kLanes);
  }
}

/// Adds a block's weighted values to the state of the queries from `row` on. Slots that none of
/// them sees may hold anything, and are not read.
template <int kRows, class Element>
void weigh_block(const Partition& p, int64_t row, int64_t block, CachedMatrix<Element> values) {
  constexpr int kVectors = paged_tile_vectors(kRows);
  const int64_t stride = softmax_state_stride(p.depth);
  const int64_t count = least(p.visible[row + kRows - 1].end - block * kBlockSlots, kBlockSlots);
  const float* weights = p.scores + row * kScoreStride + block * kBlockSlots;
  float* state = p.state + row * stride;
  const auto from = [&](int64_t column) {
    return CachedMatrix<Element>{values.data + column, p.depth, values.prefetcher};
  };
  int64_t column = 0;
  for (; column + kVectors * kLanes <= p.depth; column += kVectors * kLanes)
    weigh_columns<kRows, kVectors>(weights, from(column), count, state + column, stride);
  for (; column + kLanes <= p.depth; column += kLanes)
    weigh_columns<kRows, 1>(weights, from(column), count, state + column, stride);
  if (column == p.depth) return;
  Element padded[kBlockSlots * kLanes] = {};
  for (int64_t key = 0; key < count; ++key) {
    __builtin_memcpy(padded + key * kLanes, values.data + key * p.depth + column,
                     (p.depth - column) * sizeof(Element));
  }
  weigh_columns<kRows, 1>(weights, CachedMatrix<Element>{padded, kLanes, values.prefetcher}, count,
                          state + column, stride);
}

/// Calls `body.operator()<rows>(first row, block, matrix)` for each tile of queries and each block
/// that it sees. The blocks are those of `p.blocks` from `first` on.
template <class Element, class Body>
ONWARD_INLINE void for_each_block_and_tile(const Partition& p, int64_t first, const Body& body) {
  for (int64_t block = 0; block < p.block_count; ++block) {
    const int64_t index = first + block;
    const int64_t part = kBlockSlots * p.depth * int64_t{sizeof(Element)} / kPrefetchedBlocks;
    BlockPrefetcher prefetcher = {p.blocks + (index / kPrefetchedBlocks + 1) * kPrefetchedBlocks,
                                  index % kPrefetchedBlocks * part};
    const CachedMatrix<Element> matrix = {static_cast<const Element*>(p.blocks[index]), 0,
                                          prefetcher};
    for (int64_t row = 0, rows = 0; row < p.rows; row += rows) {
      rows = least(p.rows - row, kPagedTileRows);
      if (p.visible[row + rows - 1].end <= block * kBlockSlots ||
          p.visible[row].begin >= (block + 1) * kBlockSlots)
        continue;
      if (rows == 1) body.template operator()<1>(row, block, matrix);
      if (rows == 2) body.template operator()<2>(row, block, matrix);
      if (rows == 3) body.template operator()<3>(row, block, matrix);
      if (rows == 4) body.template operator()<4>(row, block, matrix);
      if (rows == 5) body.template operator()<5>(row, block, matrix);
      if (rows == 6) body.template operator()<6>(row, block, matrix);
      prefetcher.blocks = nullptr;
    }
  }
}

struct RowSoftmax {
  float top;
  float total;
};

/// Turns a query's scores into weights, which are zero for the keys that it does not see.
RowSoftmax weigh_scores(const Partition& p, int64_t row) {
  float* scores = p.scores + row * kScoreStride;
  const auto [begin, end] = p.visible[row];
  const int64_t first = begin < end ? begin / kLanes * kLanes : 0;
  const int64_t last = begin < end ? (end + kLanes - 1) / kLanes * kLanes : 0;
  for (int64_t i = 0; i < first; i += kLanes) store(splat(0), scores + i);
  for (int64_t i = last; i < p.block_count * kBlockSlots; i += kLanes) store(splat(0), scores + i);
  if (begin >= end) return {-kInfinity, 0};

  for (int64_t i = first; p.softcap > 0 && i < last; i += kLanes)
    store(tanh(load(scores + i) * splat(1 / p.softcap)) * splat(p.softcap), scores + i);
  const Vec hidden = splat(-kInfinity);
  store(hn::IfThenElse(hn::FirstN(kTag, begin - first), hidden, load(scores + first)),
        scores + first);
  float* tail = scores + last - kLanes;
  store(hn::IfThenElse(hn::FirstN(kTag, end + kLanes - last), load(tail), hidden), tail);
  Vec tops = hidden;
  for (int64_t i = first; i < last; i += kLanes) tops = hn::Max(tops, load(scores + i));
  const float top = max_of(tops);
  Vec totals = splat(0);
  for (int64_t i = first; i < last; i += kLanes) {
    const Vec weights = softmax_weight(load(scores + i) - splat(top));
    store(weights, scores + i);
    totals = totals + weights;
  }
  return {top, sum_of(totals)};
}

template <class Element>
void attend_partition_of(const Partition& p) {
  for_each_block_and_tile<Element>(p, 0, [&]<int kRows>(int64_t row, int64_t block, auto keys) {
    score_block<kRows>(p, row, block, keys);
  });
  const int64_t stride = softmax_state_stride(p.depth);
  for (int64_t row = 0; row < p.rows; ++row) {
    float* state = p.state + row * stride;
    for (int64_t i = 0; i < stride; i += kLanes) store(splat(0), state + i);
    // The padding of the last vector of sums is written too, so these two wait past the scores.
    const auto [top, total] = weigh_scores(p, row);
    p.scores[row * kScoreStride + kPartitionKeys] = top;
    p.scores[row * kScoreStride + kPartitionKeys + 1] = total;
  }
  for_each_block_and_tile<Element>(p, p.block_count,
                                   [&]<int kRows>(int64_t row, int64_t block, auto values) {
                                     weigh_block<kRows>(p, row, block, values);
                                   });
  for (int64_t row = 0; row < p.rows; ++row) {
    __builtin_memcpy(p.state + row * stride + p.depth,
                     p.scores + row * kScoreStride + kPartitionKeys, 2 * sizeof(float));
  }
}

void attend_partition(const Partition& p) {
  if (p.type == FloatType::kFloat32) attend_partition_of<float>(p);
  if (p.type == FloatType::kFloat16) attend_partition_of<hwy::float16_t>(p);
  if (p.type == FloatType::kBFloat16) attend_partition_of<hwy::bfloat16_t>(p);
}

void merge_softmax_states(float* state, const float* more, int64_t rows, int64_t depth) {
  const int64_t stride = softmax_state_stride(depth);
  for (; rows > 0; --rows, state += stride, more += stride) {
    if (more[depth + 1] == 0) continue;
    const float top = state[depth] > more[depth] ? state[depth] : more[depth];
    const Vec decay = softmax_weight(splat(state[depth] - top));
    const Vec share = softmax_weight(splat(more[depth] - top));
    for (int64_t i = 0; i < depth + 2; i += kLanes)
      store(hn::MulAdd(load(more + i), share, load(state + i) * decay), state + i);
    state[depth] = top;
  }
}

}  // namespace

void add_paged_attention(Kernels& table) {
  table.attend_partition = attend_partition;
  table.merge_softmax_states = merge_softmax_states;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
