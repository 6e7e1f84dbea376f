// Reading an image between its pixels, at positions that come from a tensor.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/image/images.h"
#include "providers/common/resizing.h"

namespace onward::cpu {

struct Tap {
  int64_t offset;
  double weight;
};

using Taps = std::vector<Tap>;

/// Collects the taps of neighbouring output points, and then applies them to every channel.
template <class T>
class Sampler {
 public:
  /// The channels are `x_stride` apart in the image, and `y_stride` in the result.
  Sampler(int64_t channels, int64_t x_stride, int64_t y_stride, bool takes_max = false)
      : channels_(channels), x_stride_(x_stride), y_stride_(y_stride), takes_max_(takes_max) {}

  /// Computes `count` points. `describe(point, axes)` lists the taps along each of `rank` axes,
  /// and the point's own taps are all their combinations.
  template <class Describe>
  void run(const T* x, T* y, int64_t count, size_t rank, const Describe& describe) {
    constexpr size_t kCachedTaps = 1024;
    axes_.resize(rank);
    for (int64_t point = 0; point < count; ++point) {
      for (Taps& axis : axes_) axis.clear();
      describe(point, axes_);
      combine(0, 0, 1);
      ends_.push_back(taps_.size());
      if (taps_.size() + ends_.size() < kCachedTaps && point + 1 < count) continue;
      flush(x, y + point + 1 - std::ssize(ends_));
    }
  }

 private:
  void combine(size_t axis, int64_t offset, double weight) {
    for (const Tap& tap : axes_[axis]) {
      if (axis + 1 == axes_.size()) {
        taps_.emplace_back(offset + tap.offset, static_cast<T>(weight * tap.weight));
      } else {
        combine(axis + 1, offset + tap.offset, weight * tap.weight);
      }
    }
  }

  void flush(const T* x, T* y) {
    const auto apply = [&](auto join) {
      int64_t channel = 0;
      for (; channel + 4 <= channels_; channel += 4) {
        apply_taps<4>(x + channel * x_stride_, y + channel * y_stride_, join);
      }
      for (; channel < channels_; ++channel) {
        apply_taps<1>(x + channel * x_stride_, y + channel * y_stride_, join);
      }
    };
    takes_max_ ? apply([](T a, T b) { return std::max(a, b); }) : apply(std::plus<T>());
    taps_.clear();
    ends_.clear();
  }

  /// Several channels share the reading of each tap, and their sums do not wait for each other.
  template <int64_t kChannels, class Join>
  void apply_taps(const T* x, T* y, Join join) const {
    size_t k = 0;
    for (const size_t end : ends_) {
      const auto term = [&](int64_t c) {
        return taps_[k].second * x[taps_[k].first + c * x_stride_];
      };
      std::array<T, kChannels> results = {};
      if (k < end) {
        for (int64_t c = 0; c < kChannels; ++c) results[c] = term(c);
        for (++k; k < end; ++k) {
          for (int64_t c = 0; c < kChannels; ++c) results[c] = join(results[c], term(c));
        }
      }
      for (int64_t c = 0; c < kChannels; ++c) y[c * y_stride_] = results[c];
      ++y;
    }
  }

  int64_t channels_;
  int64_t x_stride_;
  int64_t y_stride_;
  bool takes_max_;
  std::vector<Taps> axes_;
  std::vector<std::pair<int64_t, T>> taps_;
  std::vector<size_t> ends_;
};

/// A Line is one spatial axis of an image, continued beyond its ends.
struct Line {
  int64_t size;
  int64_t stride;
  ops::Interpolation interpolation = ops::Interpolation::kLinear;
  ops::Border border = ops::Border::kZeros;
  bool aligns_corners = false;

  void add_taps(double x, Taps& taps) const {
    if (size == 0) return;
    if (border == ops::Border::kReflect) {
      x = std::isfinite(x) ? std::fmod(x, static_cast<double>(period())) : 0;
    } else {
      x = confine(x, -3, static_cast<double>(size + 2));  // Farther out, nothing changes.
    }
    if (interpolation == ops::Interpolation::kNearest) {
      // A sum with this rounds to even, without a call.
      return add_tap(static_cast<int64_t>(x + 0x1.8p52 - 0x1.8p52), 1, taps);
    }
    const double below = std::floor(x);
    const auto i = static_cast<int64_t>(below);
    if (interpolation == ops::Interpolation::kLinear) {
      add_tap(i, below + 1 - x, taps);
      return add_tap(i + 1, x - below, taps);
    }
    for (int k = -1; k <= 2; ++k) add_tap(i + k, cubic_weight(below + k - x, -0.75), taps);
  }

  int64_t period() const { return aligns_corners ? std::max<int64_t>(2 * size - 2, 1) : 2 * size; }

  void add_tap(int64_t i, double weight, Taps& taps) const {
    if (i < 0 || i >= size) {
      if (border == ops::Border::kZeros) return;
      if (border == ops::Border::kReflect) {
        i = (i % period() + period()) % period();
        if (i >= size) i = period() - i - (aligns_corners ? 0 : 1);
      }
      i = std::clamp<int64_t>(i, 0, size - 1);
    }
    taps.push_back({i * stride, weight});
  }
};

inline std::vector<Line> lines_of(const Shape& image) {
  std::vector<Line> lines;
  lines.reserve(image.size());
  for (int64_t i = 2; i < std::ssize(image); ++i)
    lines.push_back({image[i], product(image, i + 1)});
  return lines;
}

}  // namespace onward::cpu
