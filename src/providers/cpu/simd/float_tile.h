// The tile for products whose sums are float32.
#pragma once

#include "providers/cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// 6 by 4 vectors fills 32 registers and 6 by 2 fills 16, with room for B and one broadcast.
constexpr int kFloatTileRows = 6;

/// B is stored as numbers of the type `Weight`.
template <class Arithmetic, class Weight = float>
struct FloatTiles {
  /// A narrower panel takes more rows, so that there are still enough sums to hide the latency.
  static constexpr int max_rows(int64_t vectors) {
    return vectors == kPanelVectors ? kFloatTileRows : 8;
  }

  template <int kRows, int kVectors>
  static void multiply(const Panel& p, int64_t row, int64_t end, Prefetcher& prefetcher) {
    for (; row < end; row += kRows) {
      if (p.c_is_far)
        prefetch_block<kRows, kVectors>(p.addend != nullptr ? p.addend : p.c, row + kRows,
                                        p.c_stride);
      multiply_one<kRows, kVectors>(p, row, prefetcher);
      // Clamping is done in registers, and other activations while the tile is in the L1 cache.
      if (p.activation.function > Function::kClamp) {
        activate_block(p.activation, p.c + row * p.c_stride, p.c_stride, kRows, p.columns);
      }
    }
  }

  template <int kPanels = kRowPanels>
  static void multiply_row(const Panel& p, int64_t panels, int64_t panel_stride) {
    if constexpr (kPanels > 1) {
      if (panels < kPanels) return multiply_row<kPanels - 1>(p, panels, panel_stride);
    }
    constexpr int kVectors = kPanels * kPanelVectors;
    Vec sums[kVectors];
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] =
        p.bias != nullptr ? load(p.bias + v * kLanes) : splat(0);
    const float* a = row_of(p, 0) + p.strip_offsets[0];
    const auto* b = static_cast<const Weight*>(p.b);
    for (const float* end = a + p.depth; a != end; ++a, b += kPanelVectors * kLanes) {
      const Vec x = splat_word(a);
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Arithmetic::add_products(
          sums[v], x,
          load_widened(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes));
    }
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) store(
        p.addend != nullptr ? sums[v] + load(p.addend + v * kLanes) : sums[v], p.c + v * kLanes);
    if (p.activation.function != Function::kIdentity)
      activate_block(p.activation, p.c, 0, 1, kVectors * kLanes);
  }

 private:
  template <int kRows, int kVectors>
  static ONWARD_INLINE void prefetch_block(const float* matrix, int64_t row, int64_t stride) {
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int i = 0; i < kVectors * kLanes; i += kCacheLine / 4) {
        __builtin_prefetch(matrix + (row + r) * stride + i, 1, 2);
      }
    }
  }

  template <int kRows, int kVectors>
  static ONWARD_INLINE void multiply_one(const Panel& p, int64_t first_row,
                                         Prefetcher& prefetcher) {
    const int64_t last_lanes = p.columns - (kVectors - 1) * kLanes;
    const auto get = [&](const float* row, int v) {
      return v + 1 < kVectors ? load(row + v * kLanes) : load_first(row + v * kLanes, last_lanes);
    };

    Vec sums[kRows][kVectors];
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec start = p.bias != nullptr ? get(p.bias, v) : splat(0);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    accumulate<Arithmetic, Weight>(p, first_row, prefetcher, sums);

    const int64_t stride = p.c_stride;
    if (p.addend != nullptr) {
      const float* row = p.addend + first_row * stride;
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r, row += stride) {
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
    const auto put =
        [&, c = p.c + first_row * stride ](int64_t lanes) __attribute__((always_inline)) {
      float* row = c;
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r, row += stride) {
        ONWARD_UNROLL for (int v = 0; v + 1 < kVectors; ++v) store(sums[r][v], row + v * kLanes);
        store_first(sums[r][kVectors - 1], row + (kVectors - 1) * kLanes, lanes);
      }
    };
#if HWY_TARGET == HWY_AVX3
    // Nearly every wide store to such short rows would span two cache lines, even when masked.
    if (kVectors == 1 && last_lanes <= 4) {
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r)
          _mm_mask_storeu_ps(p.c + (first_row + r) * stride, first_lanes(last_lanes).raw,
                             hn::LowerHalf(hn::LowerHalf(sums[r][0])).raw);
      return;
    }
#endif
    // Without masked stores, a whole panel is worth its own code.
    !kHas32Registers&& last_lanes == kLanes ? put(kLanes) : put(last_lanes);
  }
};

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
