// The matrix that each step of RNN, GRU and LSTM multiplies its hidden state by.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include "ops/recurrent/recurrent.h"
#include "providers/cpu/compute/quantized/block_gemm.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

/// RecurrentWeights holds R, laid out for `multiply`: in panels in float32, and as it is in
/// float64. GRU's candidate gate is a matrix of its own, since it may have to wait for the reset
/// gate.
template <class T>
struct RecurrentWeights {
  static constexpr bool kPacks = std::is_same_v<T, float>;

  RecurrentWeights(const Simd& simd, const Node& node, const Shape& shape)
      : simd(&simd),
        directions(shape[0]),
        hidden(shape[2]),
        rows(shape[1]),
        main_rows(node.integer("gates") == ops::kGru ? 2 * hidden : rows) {}

  int64_t size_of_rows(int64_t count) const {
    return kPacks ? packed_size(*simd, hidden, count) : hidden * count;
  }
  int64_t main(int64_t direction) const {
    return direction * (size_of_rows(main_rows) + size_of_rows(rows - main_rows));
  }
  int64_t candidate(int64_t direction) const { return main(direction) + size_of_rows(main_rows); }
  int64_t size() const { return main(directions); }

  void lay_out(const float* r, float* packed) const {
    for (int64_t d = 0; d < directions; ++d, r += rows * hidden) {
      pack(*simd, {r, hidden, main_rows, 1, hidden}, packed + main(d));
      pack(*simd, {r + main_rows * hidden, hidden, rows - main_rows, 1, hidden},
           packed + candidate(d));
    }
  }

  /// Computes y += x @ matrix, for `m` rows and `n` columns. Going `backwards` through the panels
  /// on every other step starts with those that are still in the cache.
  void multiply(Team& team, const T* x, const T* matrix, T* y, int64_t m, int64_t n,
                int64_t y_stride, bool backwards) const {
    // A lone row needs the sums of several panels to hide their latency.
    const int64_t width = simd->panel_width * (m == 1 ? simd::kRowPanels : 1);
    const auto multiply_panels = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = (backwards ? begin + end - 1 - i : i) * width;
        multiply_panel(x, matrix + first * hidden, y + first, m, std::min(width, n - first),
                       y_stride);
      }
    };
    team.for_ranges(
        ceil_div(n, width),
        static_cast<double>((m + 2) * hidden * width) / static_cast<double>(2 * simd->lanes),
        multiply_panels);
  }

  void multiply_panel(const T* x, const T* panel, T* y, int64_t m, int64_t n,
                      int64_t y_stride) const {
    if constexpr (kPacks) {
      multiply_small(*simd, {x, panel, y, nullptr, y}, m, n, hidden, hidden, y_stride);
    } else {
      for (int64_t i = 0; i < m; ++i, x += hidden, y += y_stride) {
        for (int64_t j = 0; j < n; ++j) {
          y[j] = std::inner_product(x, x + hidden, panel + j * hidden, y[j]);
        }
      }
    }
  }

  const Simd* simd;
  int64_t directions;
  int64_t hidden;
  int64_t rows;
  int64_t main_rows;
};

/// PackedRecurrence holds a constant R: as RecurrentWeights lays it out, or else as 8-bit codes, in
/// one BlockLayout for each direction.
struct PackedRecurrence {
  /// Returns nothing unless the node's R is a float32 constant.
  static std::optional<PackedRecurrence> of(const Node& node, const Simd& simd);

  Tensor words;
  std::optional<BlockLayout> codes = {};
};

}  // namespace onward::cpu
