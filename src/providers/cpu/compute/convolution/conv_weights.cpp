#include "providers/cpu/compute/convolution/conv_weights.h"

#include <algorithm>

#include "providers/cpu/compute/convolution/winograd.h"

namespace onward::cpu {
namespace {

/// A PanelPacker lays out one panel of a convolution's weights. It takes a few channels through all
/// its steps at a time, so that they stay in the cache.
class PanelPacker {
 public:
  PanelPacker(const simd::Kernels& simd, const ConvWeights& layout)
      : simd_(simd),
        w_(layout),
        runs_(layout.rows() / words_in(layout.channels, layout.words)),
        block_(std::min(layout.channels, 2 * std::max<int64_t>(kBlockRows / 2 / layout.taps, 1))),
        unsorted_(block_ * layout.taps * simd.panel_width),
        sorted_(unsorted_.size()),
        points_(layout.winograd_tile != 0 ? block_ * runs_ * simd.panel_width : 0) {}

  /// Packs `columns` filters of a group, from `first` on.
  void pack(const float* group, int64_t first, int64_t columns, float* panel) {
    const int64_t width = round_up(columns, simd_.lanes);
    const int64_t run_size = words_in(w_.channels, w_.words) * width;
    for (int64_t channel = 0; channel < w_.channels; channel += block_) {
      const int64_t count = std::min(block_, w_.channels - channel);
      float* target = panel + words_in(channel, w_.words) * width;
      if (w_.taps == 1 && w_.words == Words::kFloat32) {
        pack_by_channel(group, first, columns, channel, count, target);
        continue;
      }
      pack_by_channel(group, first, columns, channel, count, unsorted_.data());
      const bool is_converted = w_.words != Words::kFloat32 || w_.winograd_tile != 0;
      const int64_t size = count * width;
      is_converted ? sort_by_tap(count, width, sorted_.data(), size)
                   : sort_by_tap(count, width, target, run_size);
      for (int64_t run = 0; w_.words == Words::kBf16Pairs && run < runs_; ++run)
        simd_.bf16.pair_rows(&sorted_[run * size], count / 2, width, target + run * run_size);
      if (w_.winograd_tile == 0) continue;
      winograd_kernels(simd_, w_.winograd_tile)
          .filters(sorted_.data(), w_.taps / 9 * size, points_.data());
      for (int64_t run = 0; run < runs_; ++run)
        std::copy_n(&points_[run * size], size, target + run * run_size);
    }
  }

 private:
  /// A 3x3 kernel then has 18 channels in a block. With 16, the runs of its taps and points would
  /// compete for the same sets of the L1 cache.
  static constexpr int64_t kBlockRows = 162;

  /// Gives `count` channels a row for each tap.
  void pack_by_channel(const float* group, int64_t first, int64_t columns, int64_t channel,
                       int64_t count, float* rows) const {
    const int64_t taps = w_.taps;
    const int64_t depth = taps * w_.channels;
    if (!w_.is_flipped) {
      return simd_.pack_panel(group + first * depth + channel * taps, 1, depth, count * taps,
                              columns, rows);
    }
    const float* start = group + (channel * w_.filters + first) * taps;
    if (taps == 1) return simd_.pack_panel(start, w_.filters, 1, count, columns, rows);
    for (int64_t i = 0; i < count; ++i) {
      simd_.pack_panel(start + i * w_.filters * taps, 1, taps, taps, columns,
                       rows + packed_size(simd_, i * taps, columns));
    }
  }

  /// Gives each tap a run of those rows, `stride` apart.
  void sort_by_tap(int64_t count, int64_t width, float* runs, int64_t stride) const {
    const int64_t taps = w_.taps;
    for (int64_t tap = 0; tap < taps; ++tap) {
      // Winograd's method takes the slices of a 3-D kernel for more channels.
      const int64_t run = w_.winograd_tile != 0 ? tap % 9 * (taps / 9) + tap / 9 : tap;
      simd_.pack_panel(&unsorted_[(w_.is_flipped ? taps - 1 - tap : tap) * width], taps * width, 1,
                       count, width, runs + run * stride);
    }
  }

  const simd::Kernels& simd_;
  const ConvWeights& w_;
  /// A panel has a run of all the channels for each tap, or for each of Winograd's points.
  int64_t runs_;
  int64_t block_;
  std::vector<float> unsorted_;
  std::vector<float> sorted_;
  std::vector<float> points_;
};

}  // namespace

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
  team.for_ranges(groups * panels, static_cast<double>(depth * width), [&](int64_t i, int64_t end) {
    for (PanelPacker packer(*simd_, *this); i < end; ++i) {
      const int64_t group = i / panels;
      const int64_t first = i % panels * width;
      packer.pack(weights + group * filters * depth, first, std::min(width, filters - first),
                  packed + group * group_size() + first * rows());
    }
  });
}

}  // namespace onward::cpu
