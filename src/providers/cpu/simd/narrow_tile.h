// Products with so few columns that they would leave most lanes of the usual tile idle. Here the
// vectors run along the inner dimension, and their lanes are summed at the end.
#pragma once

#include "providers/cpu/simd/fold.h"
#include "providers/cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// The columns of B are copied to the stack, which has room for this many numbers of each.
constexpr int64_t kMaxNarrowDepth = 1024;
constexpr int64_t kMaxNarrowColumns = least(4, kLanes / 2);

/// This depends on the shape of B alone, so a row's bits do not depend on the other rows.
ONWARD_INLINE bool is_narrow(const Panel& p) {
  return p.columns <= kMaxNarrowColumns && p.depth >= 2 * kLanes &&
         p.strips * p.depth <= kMaxNarrowDepth;
}

/// Multiplies by the `kColumns` columns from `first` on, which are at `b`, four rows at a time.
template <int kColumns>
void multiply_narrow_columns(const Panel& p, const float (*b)[kMaxNarrowDepth], int64_t first) {
  for (int64_t row = 0; row < p.rows; row += 4) {
    const float* a[4];
    Vec sums[kColumns][4];
    ONWARD_UNROLL for (int r = 0; r < 4; ++r) {
      a[r] = row_of(p, least(row + r, p.rows - 1));
      ONWARD_UNROLL for (int j = 0; j < kColumns; ++j) sums[j][r] = splat(0);
    }
    for (int64_t strip = 0; strip < p.strips; ++strip) {
      for_each_span(
          p.depth, [&, offset = p.strip_offsets[strip], done = strip * p.depth](auto span) {
            Vec weights[kColumns];
            ONWARD_UNROLL for (int j = 0; j < kColumns; ++j) weights[j] = span.get(b[j] + done);
            ONWARD_UNROLL for (int r = 0; r < 4; ++r) {
              const Vec x = span.get(a[r] + offset);
              ONWARD_UNROLL for (int j = 0; j < kColumns; ++j) sums[j][r] =
                  hn::MulAdd(x, weights[j], sums[j][r]);
            }
          });
    }
    float totals[kColumns][4];
    ONWARD_UNROLL for (int j = 0; j < kColumns; ++j) store_sums(sums[j], totals[j]);
    for (int64_t r = 0, at = row * p.c_stride + first; r < least(4, p.rows - row);
         ++r, at += p.c_stride) {
      ONWARD_UNROLL for (int j = 0; j < kColumns; ++j) {
        const float total = p.bias != nullptr ? totals[j][r] + p.bias[first + j] : totals[j][r];
        p.c[at + j] = p.addend != nullptr ? total + p.addend[at + j] : total;
      }
    }
  }
}

/// B is stored as numbers of the type `Weight`.
template <class Weight>
void multiply_narrow(const Panel& p) {
  alignas(kCacheLine) float b[4][kMaxNarrowDepth];
  for (int64_t k = 0; k < p.strips * p.depth; ++k) {
    float lanes[kLanes];
    store(load_widened(static_cast<const Weight*>(p.b) + k * kLanes), lanes);
    ONWARD_UNROLL for (int64_t j = 0; j < kMaxNarrowColumns; ++j) b[j][k] = lanes[j];
  }
  if (p.columns == 1) multiply_narrow_columns<1>(p, b, 0);
  if (p.columns == 3) multiply_narrow_columns<3>(p, b, 0);
  for (int64_t j = 0; p.columns % 2 == 0 && j < p.columns; j += 2)
    multiply_narrow_columns<2>(p, b + j, j);
  if (p.activation.function != Function::kIdentity)
    activate_block(p.activation, p.c, p.c_stride, p.rows, p.columns);
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
