// Sums of squared differences between rows.

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

template <class T>
void squared_distances(const T* a, int64_t depth, const T* panel, T* sums) {
  constexpr hn::ScalableTag<T> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  constexpr int kVectors = least(kPanelVectors, kDistanceColumns / kStep);
  for (int64_t column = 0; column < kDistanceColumns; column += kVectors * kStep) {
    hn::Vec<decltype(d)> tile[kDistanceRows][kVectors];
    ONWARD_UNROLL for (auto& row : tile) { ONWARD_UNROLL for (auto& sum : row) sum = hn::Zero(d); }
    for (int64_t k = 0; k < depth; ++k) {
      const T* b = panel + k * kDistanceColumns + column;
      ONWARD_UNROLL for (int r = 0; r < kDistanceRows; ++r) {
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
          const auto difference = hn::Set(d, a[r * depth + k]) - hn::LoadU(d, b + v * kStep);
          tile[r][v] = hn::MulAdd(difference, difference, tile[r][v]);
        }
      }
    }
    ONWARD_UNROLL for (int r = 0; r < kDistanceRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
          hn::StoreU(tile[r][v], d, sums + r * kDistanceColumns + column + v * kStep);
    }
  }
}

}  // namespace

void add_distances(Kernels& table) {
  table.float_distances = squared_distances<float>;
  table.double_distances = squared_distances<double>;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
