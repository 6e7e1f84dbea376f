// The matrix product's register tile: rows of A are broadcast from where they lie, against vectors
// of a packed panel of B.

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// 6 by 4 vectors fills 32 registers and 6 by 2 fills 16, with room for B and one broadcast.
constexpr int kTileRows = 6;
/// A narrower panel takes more rows, so that there are still enough sums to hide the FMA's latency.
constexpr int kNarrowTileRows = 8;

/// Spreads the prefetching of `Panel::upcoming` over the steps of the tiles.
struct Prefetcher {
  uintptr_t address;
  int64_t step;
};

template <int kRows, int kVectors>
void multiply_tile(const Panel& p, int64_t first_row, Prefetcher& prefetcher) {
  const int64_t last_lanes = p.columns - (kVectors - 1) * kLanes;
  const auto get = [&](const float* row, int v) {
    return v + 1 < kVectors ? load(row + v * kLanes) : load_first(row + v * kLanes, last_lanes);
  };

  Vec sums[kRows][kVectors];
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec start = p.bias != nullptr ? get(p.bias, v) : splat(0);
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
  }

  const float* b = p.b;
  uintptr_t upcoming = prefetcher.address;
  const int64_t upcoming_step = prefetcher.step;
  for (int64_t segment = 0; segment < p.segments; ++segment) {
    const float* a[kRows];
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      const int64_t row = first_row + r;
      a[r] = p.a + p.segment_offsets[segment] +
             (p.row_offsets != nullptr ? p.row_offsets[row] : row * p.a_stride);
    }
    const int64_t depth = p.depth;
    for (int64_t k = 0; k < depth; ++k, b += kVectors * kLanes, upcoming += upcoming_step) {
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
      Vec weights[kVectors];
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec x = splat(a[r][k]);
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
        }
      }
    }
  }
  prefetcher.address = upcoming;

  const int64_t stride = p.c_stride;
  if (p.addend != nullptr) {
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* row = p.addend + (first_row + r) * stride;
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = sums[r][v] + get(row, v);
    }
  }
  if (p.activation.function == Function::kClamp) {
    const Vec low = splat(p.activation.a);
    const Vec high = splat(p.activation.b);
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = clamp(sums[r][v], low, high);
    }
  }
  float* c = p.c + first_row * stride;
  ONWARD_UNROLL for (int r = 0; r < kRows; ++r, c += stride) {
    ONWARD_UNROLL for (int v = 0; v + 1 < kVectors; ++v) store(sums[r][v], c + v * kLanes);
    store_first(sums[r][kVectors - 1], c + (kVectors - 1) * kLanes, last_lanes);
  }
}

using Tile = void (*)(const Panel&, int64_t, Prefetcher&);

constexpr int max_rows(int64_t vectors) {
  return vectors == kPanelVectors ? kTileRows : kNarrowTileRows;
}

template <int kVectors = kPanelVectors, int kRows = max_rows(kVectors)>
Tile tile_for(int64_t rows, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return tile_for<kVectors - 1>(rows, vectors);
  }
  if constexpr (kRows > 1) {
    if (rows < kRows) return tile_for<kVectors, kRows - 1>(rows, vectors);
  }
  return multiply_tile<kRows, kVectors>;
}

void multiply_panel(const Panel& p) {
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const int64_t tiles = (p.rows + max_rows(vectors) - 1) / max_rows(vectors);
  const int64_t steps = tiles * p.segments * p.depth;
  Prefetcher prefetcher = {reinterpret_cast<uintptr_t>(p.b), 0};
  if (p.upcoming_bytes > 0 && steps > 0) {
    prefetcher = {reinterpret_cast<uintptr_t>(p.upcoming),
                  least((p.upcoming_bytes + steps - 1) / steps, kCacheLine)};
  }
  // Cheap activations are applied in registers, and the others while the tile is in the L1 cache.
  const bool activates = p.activation.function > Function::kClamp;

  // The rows are shared out evenly, since a thin last tile would take nearly as long as a full one.
  const int64_t short_rows = p.rows / tiles;
  const int64_t tall_tiles = p.rows % tiles;
  const Tile tall = tile_for(short_rows + 1, vectors);
  const Tile low = tile_for(short_rows, vectors);
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = short_rows + (tile < tall_tiles ? 1 : 0);
    (tile < tall_tiles ? tall : low)(p, row, prefetcher);
    if (activates)
      activate_block(p.activation, p.c + row * p.c_stride, p.c_stride, rows, p.columns);
    row += rows;
  }
}

double saturate_fma(int64_t rounds) {
  constexpr int kChains = kTileRows * kPanelVectors;
  volatile float seed = 0.5F;  // Keeps the compiler from working out the result.
  const Vec factor = splat(seed);
  Vec chains[kChains];
  ONWARD_UNROLL for (Vec& chain : chains) chain = splat(seed);
  for (int64_t i = 0; i < rounds; ++i) {
    ONWARD_UNROLL for (Vec& chain : chains) chain = hn::MulAdd(factor, factor, chain);
  }
  Vec total = splat(0);
  ONWARD_UNROLL for (const Vec& chain : chains) total = total + chain;
  seed = sum_of(total);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace

void add_gemm(Kernels& table) {
  table.lanes = kLanes;
  table.panel_width = kPanelVectors * kLanes;
  table.tile_rows = kTileRows;
  table.multiply_panel = multiply_panel;
  table.saturate_fma = saturate_fma;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
