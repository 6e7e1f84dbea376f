// The register tile that all matrix products share. Words of A are broadcast from where they lie,
// against vectors of a packed panel of B. What a word holds is the business of an `Arithmetic`,
// whose `add_products(sums, a, b)` adds to each lane the products of what its two words hold.
#pragma once

#include "providers/cpu/simd/products.h"
#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// Each iteration prefetches this many cache lines. A few tiles then bring in a whole panel, which
/// is what a short A needs.
constexpr int kPrefetches = kPanelVectors * kLanes * 4 > 2 * kCacheLine ? 2 : 1;

/// Spreads the prefetching of `Product::upcoming` over the steps of the tiles.
struct Prefetcher {
  uintptr_t address;
  int64_t step;
};

ONWARD_INLINE const float* row_of(const Product& p, int64_t row) {
  return static_cast<const float*>(p.a) +
         (p.row_offsets != nullptr ? p.row_offsets[row] : row * p.a_stride);
}

ONWARD_INLINE Vec splat_word(const float* p) {
  float word;
  __builtin_memcpy(&word, p, sizeof word);
  return splat(word);
}

/// Calls `step(rows of A, k, b)` for each `kWords` words of a tile's inner dimension. They lie at
/// `k` in each row of A, and their rows of the panel start at `b`.
template <int kRows, int kVectors, int kWords, class Weight = float, class Step>
ONWARD_INLINE void walk_panel(const Product& p, int64_t first_row, Prefetcher& prefetcher,
                              const Step& step) {
  const auto* b = static_cast<const Weight*>(p.b);
  uintptr_t upcoming = prefetcher.address;
  const int64_t upcoming_stride = kWords * prefetcher.step;
  const float* a[kRows];
  if (p.row_offsets != nullptr) {
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) a[r] = row_of(p, first_row + r);
  } else {
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) a[r] =
        r == 0 ? row_of(p, first_row) : a[r - 1] + p.a_stride;
  }
  for (int64_t strip = 0; strip < p.strips; ++strip) {
    for (int64_t k = p.strip_offsets[strip], end = k + p.depth; k < end;
         k += kWords, b += kWords * kVectors * kLanes, upcoming += upcoming_stride) {
      ONWARD_UNROLL for (int i = 0; i < kWords * kPrefetches; ++i) {
        __builtin_prefetch(reinterpret_cast<const void*>(upcoming + i * kCacheLine), 0, 2);
      }
      step(a, k, b);
    }
  }
  prefetcher.address = upcoming;
}

template <class Arithmetic, class Weight = float, class Sum, int kRows, int kVectors>
ONWARD_INLINE void accumulate(const Product& p, int64_t first_row, Prefetcher& prefetcher,
                              Sum (&sums)[kRows][kVectors]) {
  walk_panel<kRows, kVectors, 1, Weight>(
      p, first_row, prefetcher,
      [&](const float* const* a, int64_t k, const Weight* b) __attribute__((always_inline)) {
        Vec weights[kVectors];
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_widened(b + v * kLanes);
        ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
          const Vec x = splat_word(a[r] + k);
          ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
              Arithmetic::add_products(sums[r][v], x, weights[v]);
        }
      });
}

/// Returns `Tiles::multiply<rows, vectors>`, for sizes that are known only at run time.
template <class Tiles, int kVectors = kPanelVectors, int kRows = Tiles::max_rows(kVectors)>
auto tile_for(int64_t rows, int64_t vectors) -> decltype(&Tiles::template multiply<1, 1>) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return tile_for<Tiles, kVectors - 1>(rows, vectors);
  }
  if constexpr (kRows > 1) {
    if (rows < kRows) return tile_for<Tiles, kVectors, kRows - 1>(rows, vectors);
  }
  return Tiles::template multiply<kRows, kVectors>;
}

/// Has `Tiles::multiply(p, first row, end, prefetcher)` go down the panel. The rows are shared out
/// evenly, since a thin last tile would take nearly as long as a full one.
template <class Tiles, class P>
ONWARD_INLINE void multiply_by_tiles(const P& p) {
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const int64_t tiles = (p.rows + Tiles::max_rows(vectors) - 1) / Tiles::max_rows(vectors);
  const int64_t steps = tiles * p.strips * p.depth;
  Prefetcher prefetcher = {reinterpret_cast<uintptr_t>(p.b), 0};
  if (p.upcoming_bytes > 0 && steps > 0) {
    prefetcher = {reinterpret_cast<uintptr_t>(p.upcoming),
                  least((p.upcoming_bytes + steps - 1) / steps, kPrefetches * kCacheLine)};
  }
  const int64_t short_rows = p.rows / tiles;
  const int64_t tall_end = p.rows % tiles * (short_rows + 1);
  if (tall_end > 0) tile_for<Tiles>(short_rows + 1, vectors)(p, 0, tall_end, prefetcher);
  tile_for<Tiles>(short_rows, vectors)(p, tall_end, p.rows, prefetcher);
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
