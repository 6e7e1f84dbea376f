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
constexpr int64_t kDoubleDepth = 256;

/// Multiplies all rows by up to `kVectors` vectors of columns from `column` on.
template <int kVectors>
void multiply_double_columns(const DoubleProduct p, int64_t column) {
  constexpr int64_t kWidth = kVectors * kDoubleLanes;
  const int64_t width = least(kWidth, p.columns - column);
  alignas(kCacheLine) double panel[kDoubleDepth][kWidth];
  for (int64_t start = 0; start < p.depth; start += kDoubleDepth) {
    const int64_t depth = least(kDoubleDepth, p.depth - start);
    for (int64_t k = 0; k < depth; ++k) {
      const double* b = p.b + (start + k) * p.stride + column;
      ONWARD_UNROLL for (int64_t j = 0; j < kWidth; ++j) panel[k][j] = j < width ? b[j] : 0;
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
        const bool is_direct = width == kWidth && start == 0;
        double lanes[kWidth];
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
            hn::StoreU(sums[r][v], kDoubles, (is_direct ? c : lanes) + v * kDoubleLanes);
        for (int64_t j = 0; !is_direct && j < width; ++j)
          c[j] = start > 0 ? c[j] + lanes[j] : lanes[j];
      }
    }
  }
}

void multiply_doubles(const DoubleProduct& p) {
  int64_t column = 0;
  for (; column + kDoubleLanes < p.columns; column += 2 * kDoubleLanes)
    multiply_double_columns<2>(p, column);
  if (column < p.columns) multiply_double_columns<1>(p, column);
}

}  // namespace

void add_double_gemm(Kernels& table) { table.multiply_doubles = multiply_doubles; }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
