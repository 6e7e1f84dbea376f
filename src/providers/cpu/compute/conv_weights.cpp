#include "providers/cpu/compute/conv_weights.h"

#include <algorithm>
#include <cstring>

#include "providers/cpu/compute/gemm.h"

namespace onward::cpu {

ConvWeights::ConvWeights(const simd::Kernels& simd, const Shape& shape, int64_t groups)
    : groups(groups),
      filters(shape[0] / groups),
      channels(shape[1]),
      taps(product(shape, 2)),
      simd_(&simd) {}

int64_t ConvWeights::group_size() const { return packed_size(*simd_, taps * channels, filters); }

void ConvWeights::pack(const float* weights, float* packed, Team& team) const {
  if (is_depthwise()) return simd_->transpose(weights, taps, groups, taps, packed, groups);
  const int64_t depth = taps * channels;
  const int64_t width = simd_->panel_width;
  const int64_t panels = ceil_div(filters, width);
  team.for_ranges(groups * panels, static_cast<double>(depth * width), [&](int64_t i, int64_t end) {
    // A panel is packed with its rows in ONNX's order, channel by channel, and then sorted by tap.
    std::vector<float> unsorted(taps > 1 ? depth * width : 0);
    for (; i < end; ++i) {
      const int64_t group = i / panels;
      const int64_t first = i % panels * width;
      const int64_t columns = std::min(width, filters - first);
      const int64_t row_size = round_up(columns, simd_->lanes);
      float* panel = packed + group * group_size() + first * depth;
      simd_->pack_panel(weights + (group * filters + first) * depth, 1, depth, depth, columns,
                        taps > 1 ? unsorted.data() : panel);
      for (int64_t row = 0; taps > 1 && row < depth; ++row) {
        std::copy_n(&unsorted[row * row_size], row_size,
                    panel + (row % taps * channels + row / taps) * row_size);
      }
    }
  });
}

}  // namespace onward::cpu
