#include "quantization/histograms.h"

#include <atomic>
#include <cmath>

namespace onward::quantization {
namespace {

constexpr int kBins = Histogram::kBins;
/// A task takes this many channels, which fill a cache line in each row.
constexpr int64_t kChannelsAtOnce = 16;
/// The bins cost most, and only give the shape between the exact ends, so they take a sample of the
/// rows. A prime does not keep hitting one column of an image.
constexpr int64_t kRowsPerBinned = 11;
/// The square of a larger number would overflow.
constexpr float kLargestCounted = 1e18F;

void widen_to_peak(Histogram& histogram) {
  for (; histogram.reach <= histogram.peak(); histogram.reach *= 2) {
    std::array<int64_t, kBins> joined = {};
    for (int i = 0; i < kBins; ++i) joined[kBins / 4 + i / 2] += histogram.bins[i];
    histogram.bins = joined;
  }
}

/// A `width` that is a constant lets the compiler keep the lanes in registers.
bool count_channels(Histogram* histograms, auto width, const float* data, int64_t rows,
                    int64_t stride) {
  using Lanes = std::array<float, kChannelsAtOnce>;
  Lanes lowest = {};
  Lanes highest = {};
  Lanes sums = {};
  Lanes squares = {};
  Lanes nonzero = {};
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t c = 0; c < width; ++c) {
      const float x = data[row * stride + c];
      lowest[c] = x < lowest[c] ? x : lowest[c];
      highest[c] = x > highest[c] ? x : highest[c];
      sums[c] += x;
      squares[c] += x * x;
      nonzero[c] += x != 0 ? 1.0F : 0.0F;
    }
  }
  Lanes bins_per_unit = {};
  for (size_t c = 0; c < width; ++c) {
    Histogram& own = histograms[c];
    own.lowest = std::min(own.lowest, lowest[c]);
    own.highest = std::max(own.highest, highest[c]);
    if (!std::isfinite(squares[c]) || own.peak() > kLargestCounted) return false;
    own.sum += sums[c];
    own.squares += squares[c];
    own.nonzero += static_cast<int64_t>(nonzero[c]);
    own.count += rows;
    widen_to_peak(own);
    bins_per_unit[c] = 0.5F * kBins / own.reach;
  }
  std::array<int32_t, kChannelsAtOnce> bins = {};
  const int64_t earlier = histograms[0].count - rows;
  for (int64_t row = round_up(earlier, kRowsPerBinned) - earlier; row < rows;
       row += kRowsPerBinned) {
    for (size_t c = 0; c < width; ++c) {
      const float place = data[row * stride + c] * bins_per_unit[c] + 0.5F * kBins;
      bins[c] = static_cast<int32_t>(place < kBins - 1 ? place : kBins - 1);
    }
    for (size_t c = 0; c < width; ++c) histograms[c].bins[bins[c]] += kRowsPerBinned;
  }
  return true;
}

}  // namespace

double Histogram::clipping_error(double low, double high) const {
  if (low <= lowest * kHeadroom && high >= highest * kHeadroom) return 0;
  const double width = 2.0 * reach / kBins;
  double total = 0;
  for (int i = 0; i < kBins; ++i) {
    const double x = std::clamp<double>((i + 0.5) * width - reach, lowest, highest);
    const double excess = x - std::clamp(x, low, high);
    total += static_cast<double>(bins[i]) * excess * excess;
  }
  // The bins may have missed the ends, so one number is counted beyond each.
  const double ends = std::pow(std::max(low - lowest * kHeadroom, 0.0), 2) +
                      std::pow(std::max(highest * kHeadroom - high, 0.0), 2);
  return per_number(std::max(total, ends));
}

bool add_to(Histograms& histograms, const Tensor& tensor, Team& team) {
  // Sums of floats stay accurate over this many rows, and the second pass finds them in the cache.
  constexpr int64_t kRowsAtOnce = 128;
  const int64_t channels = tensor.shape().back();
  const int64_t rows = tensor.size() / channels;
  histograms.resize(channels);
  std::atomic<bool> is_finite = true;
  const auto count_some = [&](int64_t task, int) {
    const int64_t first = task * kChannelsAtOnce;
    for (int64_t row = 0; row < rows && is_finite; row += kRowsAtOnce) {
      const auto count = [&](auto width) {
        return count_channels(&histograms[first], width,
                              tensor.data<float>() + row * channels + first,
                              std::min(kRowsAtOnce, rows - row), channels);
      };
      const bool is_whole = first + kChannelsAtOnce <= channels;
      if (!(is_whole ? count(std::integral_constant<size_t, kChannelsAtOnce>())
                     : count(static_cast<size_t>(channels - first)))) {
        is_finite = false;
      }
    }
  };
  team.for_each(ceil_div(channels, kChannelsAtOnce), static_cast<double>(tensor.size()),
                count_some);
  return is_finite;
}

}  // namespace onward::quantization
