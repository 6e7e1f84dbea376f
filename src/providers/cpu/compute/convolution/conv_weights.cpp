#include "providers/cpu/compute/convolution/conv_weights.h"

#include <algorithm>

#include "providers/cpu/compute/convolution/winograd.h"

namespace onward::cpu {

ConvWeights::ConvWeights(const simd::Kernels& simd, const Shape& shape, int64_t groups,
                         bool is_flipped, Words words, int64_t winograd_tile)
    : groups(groups),
      filters(is_flipped ? shape[1] : shape[0] / groups),
      channels(is_flipped ? shape[0] / groups : shape[1]),
      taps(product(shape, 2)),
      is_flipped(is_flipped),
      words(words),
      winograd_tile(winograd_tile),
      simd_(&simd) {}

int64_t ConvWeights::rows() const {
  return (winograd_tile != 0 ? (winograd_tile + 2) * (winograd_tile + 2) * taps / 9 : taps) *
         words_in(channels, words);
}

int64_t ConvWeights::group_size() const { return packed_size(*simd_, rows(), filters); }

void ConvWeights::pack_by_channel(const float* group, int64_t first, int64_t columns,
                                  float* panel) const {
  const int64_t depth = taps * channels;
  if (!is_flipped) return simd_->pack_panel(group + first * depth, 1, depth, depth, columns, panel);
  if (taps == 1) return simd_->pack_panel(group + first, filters, 1, channels, columns, panel);
  for (int64_t channel = 0; channel < channels; ++channel) {
    simd_->pack_panel(group + (channel * filters + first) * taps, 1, taps, taps, columns,
                      panel + packed_size(*simd_, channel * taps, columns));
  }
}

void ConvWeights::pack(const float* weights, float* packed, Team& team) const {
  if (size() == 0) return;
  if (is_depthwise()) {
    const int64_t all = groups * filters;
    for (int64_t c = 0; c < channels; ++c) {
      simd_->transpose(weights + c * taps, channels * taps, all, taps,
                       packed + (is_flipped ? taps - 1 : c) * all,
                       is_flipped ? -all : channels * all);
    }
    return;
  }
  const int64_t depth = taps * channels;
  const int64_t width = simd_->panel_width;
  const int64_t panels = ceil_div(filters, width);
  const bool is_converted = words != Words::kFloat32 || winograd_tile != 0;
  team.for_ranges(groups * panels, static_cast<double>(depth * width), [&](int64_t i, int64_t end) {
    std::vector<float> unsorted(taps > 1 ? depth * width : 0);
    std::vector<float> unconverted(is_converted ? depth * width : 0);
    for (; i < end; ++i) {
      const int64_t group = i / panels;
      const int64_t first = i % panels * width;
      const int64_t columns = std::min(width, filters - first);
      const int64_t row_size = round_up(columns, simd_->lanes);
      float* panel = packed + group * group_size() + first * rows();
      float* sorted = is_converted ? unconverted.data() : panel;
      pack_by_channel(weights + group * filters * depth, first, columns,
                      taps > 1 ? unsorted.data() : sorted);
      for (int64_t tap = 0; taps > 1 && tap < taps; ++tap) {
        // Winograd's method takes the slices of a 3-D kernel for more channels.
        const int64_t place = winograd_tile != 0 ? tap % 9 * (taps / 9) + tap / 9 : tap;
        simd_->pack_panel(unsorted.data() + (is_flipped ? taps - 1 - tap : tap) * row_size,
                          taps * row_size, 1, channels, row_size,
                          sorted + place * channels * row_size);
      }
      if (words == Words::kBf16Pairs) simd_->bf16.pair_rows(sorted, depth / 2, row_size, panel);
      if (winograd_tile != 0)
        winograd_kernels(*simd_, winograd_tile).filters(sorted, depth / 9 * row_size, panel);
    }
  });
}

}  // namespace onward::cpu
