// Matrix products in float64.

#include "providers/cpu/simd/products.h"
#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

constexpr hn::ScalableTag<double> kDoubles;
constexpr int64_t kDoubleLanes = hn::MaxLanes(kDoubles);
constexpr int kDoubleTileRows = 6;
/// This many rows of a panel are packed at once, and stay in the L1 cache.
constexpr int64_t kDoubleDepth = least(256, 4096 / (kPanelVectors * kDoubleLanes));

/// These move the first `count` lanes, from 1 to all, as twice as many floats.
ONWARD_INLINE auto load_first_doubles(const double* p, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  return hn::LoadU(kDoubles, p);
#else
  return hn::BitCast(kDoubles, load_first(reinterpret_cast<const float*>(p), 2 * count));
#endif
}

ONWARD_INLINE void store_first_doubles(hn::Vec<decltype(kDoubles)> v, double* p,
                                       [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  hn::StoreU(v, kDoubles, p);
#else
  store_first(hn::BitCast(kTag, v), reinterpret_cast<float*>(p), 2 * count);
#endif
}

/// Multiplies all rows by up to `kVectors` vectors of columns from `column` on.
template <int kVectors = kPanelVectors>
void multiply_double_columns(const DoubleProduct p, int64_t column) {
  constexpr int64_t kWidth = kVectors * kDoubleLanes;
  const int64_t last_lanes = least(kWidth, p.columns - column) - (kVectors - 1) * kDoubleLanes;
  if constexpr (kVectors > 1) {
    if (last_lanes <= 0) return multiply_double_columns<kVectors - 1>(p, column);
  }
  const auto lanes = [=](int v) { return v + 1 < kVectors ? kDoubleLanes : last_lanes; };
  alignas(kCacheLine) double panel[kDoubleDepth][kWidth];
  for (int64_t start = 0; start < p.depth; start += kDoubleDepth) {
    const int64_t depth = least(kDoubleDepth, p.depth - start);
    for (int64_t k = 0; k < depth; ++k) {
      const double* b = p.b + (start + k) * p.stride + column;
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
          hn::StoreU(load_first_doubles(b + v * kDoubleLanes, lanes(v)), kDoubles,
                     panel[k] + v * kDoubleLanes);
    }
    for (int64_t row = 0; row < p.rows; row += kDoubleTileRows) {
      const double* a[kDoubleTileRows];
      hn::Vec<decltype(kDoubles)> sums[kDoubleTileRows][kVectors];
      ONWARD_UNROLL for (int r = 0; r < kDoubleTileRows; ++r) {
        a[r] = p.a + least(row + r, p.rows - 1) * p.depth + start;
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kDoubles);
      }
      for (int64_t k = 0; k < depth; ++k) {
        ONWARD_UNROLL for (int r = 0; r < kDoubleTileRows; ++r) {
          ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = hn::MulAdd(hn::Set(kDoubles, a[r][k]),
                                    hn::LoadU(kDoubles, panel[k] + v * kDoubleLanes), sums[r][v]);
          }
        }
      }
      ONWARD_UNROLL for (int r = 0; r < kDoubleTileRows; ++r) {
        if (row + r >= p.rows) break;
        double* c = p.c + (row + r) * p.stride + column;
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v, c += kDoubleLanes) store_first_doubles(
            start > 0 ? sums[r][v] + load_first_doubles(c, lanes(v)) : sums[r][v], c, lanes(v));
      }
    }
  }
}

/// With one column, the vectors run along the rows of A.
void multiply_double_vector(const DoubleProduct p) {
  constexpr int kRows = 4;
  for (int64_t row = 0; row < p.rows; row += kRows) {
    const double* a[kRows];
    hn::Vec<decltype(kDoubles)> sums[kRows];
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      a[r] = p.a + least(row + r, p.rows - 1) * p.depth;
      sums[r] = hn::Zero(kDoubles);
    }
    for (int64_t k = 0; k < p.depth; k += kDoubleLanes) {
      const int64_t lanes = least(kDoubleLanes, p.depth - k);
      const auto b = load_first_doubles(p.b + k, lanes);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r] =
          hn::MulAdd(load_first_doubles(a[r] + k, lanes), b, sums[r]);
    }
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) p.c[least(row + r, p.rows - 1)] =
        hn::GetLane(hn::SumOfLanes(kDoubles, sums[r]));
  }
}

void multiply_doubles(const DoubleProduct& p) {
  if (p.stride == 1 && p.depth >= 2 * kDoubleLanes) return multiply_double_vector(p);
  for (int64_t column = 0; column < p.columns; column += kPanelVectors * kDoubleLanes)
    multiply_double_columns(p, column);
}

}  // namespace

void add_double_gemm(Kernels& table) { table.multiply_doubles = multiply_doubles; }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
