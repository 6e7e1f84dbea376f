// CDist, the distance from each row of one matrix to each row of another.
//
// It sums the squared differences themselves. A matrix product would be faster, but it cancels for
// points that lie close together, and nearest neighbours are found among those.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers/visit.h"
#include "providers/cpu/compute/elementwise/strided_copy.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

using simd::kDistanceColumns;
using simd::kDistanceRows;

struct Sizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// Writes the distances to `width` rows of B, which are first transposed into a panel.
template <class T>
void distances_to_panel(const Simd& simd, Sizes n, const T* a, const T* b, int64_t width,
                        bool takes_root, T* y) {
  const auto measure =
      std::get<simd::SquaredDistances<T>>(std::pair(simd.float_distances, simd.double_distances));
  std::vector<T> panel(n.depth * kDistanceColumns);
  for (int64_t j = 0; j < width; ++j) {
    for (int64_t k = 0; k < n.depth; ++k) panel[k * kDistanceColumns + j] = b[j * n.depth + k];
  }
  std::vector<T> last_rows(kDistanceRows * n.depth);
  for (int64_t i = 0; i < n.rows; i += kDistanceRows) {
    const int64_t rows = std::min(kDistanceRows, n.rows - i);
    const T* tile = a + i * n.depth;
    if (rows < kDistanceRows) std::copy_n(tile, rows * n.depth, last_rows.data());
    std::array<T, kDistanceRows * kDistanceColumns> sums;
    measure(rows < kDistanceRows ? last_rows.data() : tile, n.depth, panel.data(), sums.data());
    for (int64_t row = 0; takes_root && row < rows; ++row) {
      for (T& sum : std::span(&sums[row * kDistanceColumns], width)) sum = std::sqrt(sum);
    }
    constexpr int64_t kSize = sizeof(T);
    copy_rows(sums.data(), kDistanceColumns * kSize, y + i * n.columns, n.columns * kSize,
              width * kSize, rows);
  }
}

Launch distances(Setup& s, const Simd& simd) {
  const Sizes n = {s.shape(0)[0], s.shape(1)[0], s.shape(0)[1]};
  const bool takes_root = s.node.string("metric") == "euclidean";
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [=, &simd](const Call& call) {
      const auto cycles = static_cast<double>(n.rows * (n.depth + 1) * kDistanceColumns) / 8;
      call.team().for_ranges(
          ceil_div(n.columns, kDistanceColumns), cycles, [&](int64_t panel, int64_t end) {
            for (; panel < end; ++panel) {
              const int64_t first = panel * kDistanceColumns;
              distances_to_panel(simd, n, call.in<T>(0), call.in<T>(1) + first * n.depth,
                                 std::min(kDistanceColumns, n.columns - first), takes_root,
                                 call.out<T>() + first);
            }
          });
    };
  });
}

}  // namespace

void add_distances(KernelTable& table) {
  table.add("com.microsoft.CDist", native_floats, distances);
}

}  // namespace onward::cpu
