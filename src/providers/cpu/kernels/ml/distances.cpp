// CDist, the distance from each row of one matrix to each row of another.
//
// It sums the squared differences themselves. A matrix product would be faster, but it cancels for
// points that lie close together, and nearest neighbours are found among those.

#include <algorithm>
#include <array>
#include <cmath>

#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// This many rows of B are transposed into a panel, so that their sums fill a few vectors.
constexpr int64_t kPanel = 32;

struct Sizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

template <class T>
void distances_to_panel(Sizes n, const T* a, const T* b, int64_t width, bool takes_root, T* y) {
  std::vector<std::array<T, kPanel>> panel(n.depth);
  for (int64_t j = 0; j < width; ++j) {
    for (int64_t k = 0; k < n.depth; ++k) panel[k][j] = b[j * n.depth + k];
  }
  for (int64_t i = 0; i < n.rows; ++i, a += n.depth, y += n.columns) {
    std::array<T, kPanel> sums = {};
    for (int64_t k = 0; k < n.depth; ++k) {
      for (int64_t j = 0; j < kPanel; ++j) sums[j] += (a[k] - panel[k][j]) * (a[k] - panel[k][j]);
    }
    for (int64_t j = 0; j < width; ++j) y[j] = takes_root ? std::sqrt(sums[j]) : sums[j];
  }
}

Launch distances(Setup& s, const Simd& simd) {
  const Sizes n = {s.shape(0)[0], s.shape(1)[0], s.shape(0)[1]};
  const bool takes_root = s.node.string("metric") == "euclidean";
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [=, &simd](const Call& call) {
      const auto cycles = static_cast<double>(n.rows * (n.depth + 1) * kPanel) / 4;
      call.team().for_ranges(ceil_div(n.columns, kPanel), cycles, [&](int64_t panel, int64_t end) {
        for (int64_t first = panel * kPanel; first < end * kPanel; first += kPanel) {
          run_wide(simd, [&] {
            distances_to_panel(n, call.in<T>(0), call.in<T>(1) + first * n.depth,
                               std::min(kPanel, n.columns - first), takes_root,
                               call.out<T>() + first);
          });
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
