// The commonest kind of sampling, with far less work for each point than sampler.h takes.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "providers/cpu/compute/image/sampler.h"

namespace onward::cpu {

/// A Position is a point in an image, in pixels, and what its value is multiplied by.
template <class T>
struct Position {
  T row;
  T column;
  T factor = 1;
};

/// A BilinearSampler interpolates linearly in planes that are continued with zeros or with their
/// edges.
template <class T>
class BilinearSampler {
 public:
  static bool suits(const std::vector<Line>& lines) {
    return lines.size() == 2 && lines[0].interpolation == ops::Interpolation::kLinear &&
           lines[0].border != ops::Border::kReflect && lines[0].size > 0 && lines[1].size > 0;
  }

  /// The channels are `y_stride` apart in the result.
  BilinearSampler(const std::vector<Line>& lines, int64_t channels, int64_t y_stride)
      : height_(lines[0].size),
        width_(lines[1].size),
        has_zeros_(lines[0].border == ops::Border::kZeros),
        channels_(channels),
        y_stride_(y_stride) {}

  /// Computes `count` points, of which `locate(i)` gives the Position.
  template <class Locate>
  void run(const T* x, T* y, int64_t count, const Locate& locate) const {
    std::array<Point, 256> points;
    for (int64_t first = 0; first < count; first += std::ssize(points)) {
      const std::span some(points.data(), std::min<int64_t>(std::ssize(points), count - first));
      for (size_t i = 0; i < some.size(); ++i)
        describe(locate(first + static_cast<int64_t>(i)), some[i]);
      const int64_t plane = height_ * width_;
      int64_t channel = 0;
      for (; channel + 4 <= channels_; channel += 4)
        apply<4>(some, x + channel * plane, y + channel * y_stride_ + first);
      for (; channel < channels_; ++channel)
        apply<1>(some, x + channel * plane, y + channel * y_stride_ + first);
    }
  }

 private:
  /// A Point lists those of its four taps that lie in the image.
  struct Point {
    std::array<int64_t, 4> offsets;
    std::array<T, 4> weights;
    int taps;
  };

  void describe(const Position<T>& at, Point& point) const {
    const auto split = [&](T position, int64_t size) {
      // Farther out, nothing changes. NaN goes to the low end.
      const T inside = std::min(position > -2 ? position : -2, static_cast<T>(size + 1));
      auto below = static_cast<int64_t>(inside);
      below -= static_cast<T>(below) > inside ? 1 : 0;
      return std::pair(below, inside - static_cast<T>(below));
    };
    const auto [top, down] = split(at.row, height_);
    const auto [left, across] = split(at.column, width_);
    const std::array<T, 4> weights = {(1 - down) * (1 - across), (1 - down) * across,
                                      down * (1 - across), down * across};
    const bool is_inside = top >= 0 && top + 1 < height_ && left >= 0 && left + 1 < width_;
    int taps = 0;
    for (int k = 0; k < 4; ++k) {
      const int64_t row =
          is_inside ? top + k / 2 : std::clamp<int64_t>(top + k / 2, 0, height_ - 1);
      const int64_t column =
          is_inside ? left + k % 2 : std::clamp<int64_t>(left + k % 2, 0, width_ - 1);
      point.offsets[taps] = row * width_ + column;
      point.weights[taps] = weights[k] * at.factor;
      taps += is_inside || !has_zeros_ || (row == top + k / 2 && column == left + k % 2) ? 1 : 0;
    }
    point.taps = taps;
  }

  template <int kChannels>
  void apply(std::span<const Point> points, const T* x, T* y) const {
    const int64_t plane = height_ * width_;
    const int64_t y_stride = y_stride_;
    for (const Point& point : points) {
      std::array<T, kChannels> sums = {};
      const auto add = [&](int k) {
        for (int c = 0; c < kChannels; ++c)
          sums[c] += point.weights[k] * x[point.offsets[k] + c * plane];
      };
      if (point.taps == 4) {
        for (int k = 0; k < 4; ++k) add(k);
      } else {
        for (int k = 0; k < point.taps; ++k) add(k);
      }
      for (int c = 0; c < kChannels; ++c) y[c * y_stride] = sums[c];
      ++y;
    }
  }

  int64_t height_;
  int64_t width_;
  bool has_zeros_;
  int64_t channels_;
  int64_t y_stride_;
};

}  // namespace onward::cpu
