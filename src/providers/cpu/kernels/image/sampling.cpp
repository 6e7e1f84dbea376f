// Reading images at positions that come from a tensor: GridSample, DeformConv and RoiAlign.

#include <algorithm>

#include "providers/cpu/kernels/image/images.h"

namespace onward::cpu {
namespace {

using ops::Border;
using ops::Interpolation;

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

/// One spatial axis of an image, continued beyond its ends.
struct Line {
  int64_t size;
  int64_t stride;
  Interpolation interpolation = Interpolation::kLinear;
  Border border = Border::kZeros;
  bool aligns_corners = false;

  void add_taps(double x, Taps& taps) const {
    if (size == 0) return;
    if (border == Border::kReflect) {
      x = std::isfinite(x) ? std::fmod(x, static_cast<double>(period())) : 0;
    } else {
      x = confine(x, -3, static_cast<double>(size + 2));  // Farther out, nothing changes.
    }
    if (interpolation == Interpolation::kNearest) {
      return add_tap(static_cast<int64_t>(std::nearbyint(x)), 1, taps);
    }
    const double below = std::floor(x);
    const auto i = static_cast<int64_t>(below);
    if (interpolation == Interpolation::kLinear) {
      add_tap(i, below + 1 - x, taps);
      return add_tap(i + 1, x - below, taps);
    }
    for (int k = -1; k <= 2; ++k) add_tap(i + k, cubic_weight(below + k - x, -0.75), taps);
  }

  int64_t period() const { return aligns_corners ? std::max<int64_t>(2 * size - 2, 1) : 2 * size; }

  void add_tap(int64_t i, double weight, Taps& taps) const {
    if (i < 0 || i >= size) {
      if (border == Border::kZeros) return;
      if (border == Border::kReflect) {
        i = (i % period() + period()) % period();
        if (i >= size) i = period() - i - (aligns_corners ? 0 : 1);
      }
      i = std::clamp<int64_t>(i, 0, size - 1);
    }
    taps.push_back({i * stride, weight});
  }
};

std::vector<Line> lines_of(const Shape& image) {
  std::vector<Line> lines;
  lines.reserve(image.size());
  for (int64_t i = 2; i < std::ssize(image); ++i)
    lines.push_back({image[i], product(image, i + 1)});
  return lines;
}

template <class T>
Launch grid_sample_of(const Setup& s) {
  std::vector<Line> lines = lines_of(s.shape());
  for (Line& line : lines) {
    line.interpolation = ops::interpolation_of(s.node);
    line.border = ops::border_of(s.node);
    line.aligns_corners = s.node.flag("align_corners");
  }
  return [=, batch = s.shape()[0], channels = s.shape()[1], plane = product(s.shape(), 2),
          points = product(s.out_shape(), 2)](const Call& call) {
    const size_t rank = lines.size();
    const auto cycles = static_cast<double>(8 * channels + 60);
    call.team().for_ranges(batch * points, cycles, [&](int64_t at, int64_t end) {
      Sampler<T> sampler(channels, plane, points);
      const auto describe = [&](int64_t point, std::vector<Taps>& axes) {
        for (size_t i = 0; i < rank; ++i) {
          // The grid lists the innermost axis first.
          const T unit = call.in<T>(1)[(at + point) * rank + rank - 1 - i] + 1;
          const auto size = static_cast<T>(lines[i].size);
          lines[i].add_taps(lines[i].aligns_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2,
                            axes[i]);
        }
      };
      while (at < end) {
        const int64_t first = at / points * channels;
        const int64_t count = std::min(end - at, points - at % points);
        sampler.run(call.in<T>(0) + first * plane, call.out<T>() + first * points + at % points,
                    count, rank, describe);
        at += count;
      }
    });
  };
}

template <class T>
Launch deformed_patches_of(const Setup& s) {
  const Shape input = s.shape();
  const Shape weights = s.ints(2);
  const ops::Window window = ops::window_of(s.node, ops::spatial(input), ops::spatial(weights));
  const int64_t groups = s.node.integer("offset_group");
  return [window, lines = lines_of(input), channels = input[1] / groups, plane = product(input, 2),
          taps = product(weights, 2), pixels = s.out_shape()[2],
          blocks = input[0] * groups](const Call& call) {
    const int64_t rank = std::ssize(lines);
    const auto cycles = static_cast<double>(pixels * (8 * channels + 60));
    call.team().for_ranges(blocks * taps, cycles, [&](int64_t task, int64_t end) {
      Sampler<T> sampler(channels, plane, taps * pixels);
      const auto describe = [&](int64_t pixel, std::vector<Taps>& axes) {
        for (int64_t i = rank - 1, place = pixel, tap = task % taps; i >= 0; --i) {
          const auto& axis = window[i];
          const int64_t regular = place % axis.output * axis.stride +
                                  tap % axis.kernel * axis.dilation - axis.pad_begin;
          const T shift = call.in<T>(1)[(task * rank + i) * pixels + pixel];
          lines[i].add_taps(static_cast<double>(regular) + shift, axes[i]);
          place /= axis.output;
          tap /= axis.kernel;
        }
        if (const T* mask = call.in<T>(3)) {
          for (Tap& tap : axes[0]) tap.weight *= mask[task * pixels + pixel];
        }
      };
      for (; task < end; ++task) {
        const int64_t first = task / taps * channels;
        sampler.run(call.in<T>(0) + first * plane,
                    call.out<T>() + (first * taps + task % taps) * pixels, pixels, rank, describe);
      }
    });
  };
}

/// How RoiAlign cuts one axis of a region into bins, and each bin into samples.
struct Binning {
  Line line;
  int64_t bins;
  int64_t ratio;
  bool takes_max;

  template <class T>
  void add_taps(T start, T extent, int64_t bin, Taps& taps) const {
    const T width = extent / static_cast<T>(bins);
    const T origin = start + static_cast<T>(bin) * width;
    const double count = ratio > 0 ? static_cast<double>(ratio) : std::ceil(width);
    if (!std::isfinite(origin) || !(count >= 1) || line.size == 0) return;
    // A region may be vastly larger than the image. Its samples are then about a pixel apart, so
    // only a few of them need to be looked at.
    const auto size = static_cast<double>(line.size);
    const double first =
        ratio > 0 ? 0 : confine(std::floor((-3 - origin) * count / width), 0, count);
    const auto visited =
        static_cast<int64_t>(ratio > 0 ? count : std::min(count - first, 2 * size + 12));
    bool misses = static_cast<double>(visited) < count;
    const double share = takes_max ? 1 : 1 / count;
    for (int64_t k = 0; k < visited; ++k) {
      const auto centre = static_cast<T>(first + static_cast<double>(k) + 0.5);
      const double x = origin + centre * width / static_cast<T>(count);
      if (!(x >= -1 && x <= size)) {
        misses = true;
        continue;
      }
      const double inside = confine(x, 0, size - 1);
      const auto below = static_cast<int64_t>(inside);
      const double part = inside - static_cast<double>(below);
      add(below, (1 - part) * share, taps);
      add(std::min(below + 1, line.size - 1), part * share, taps);
    }
    if (misses && takes_max) taps.push_back({0, 0});  // A sample outside counts as zero.
  }

  /// In a mean, neighbouring samples' shares of one pixel are merged.
  void add(int64_t i, double weight, Taps& taps) const {
    for (size_t back = 1; !takes_max && back <= std::min<size_t>(taps.size(), 2); ++back) {
      if (Tap& tap = taps[taps.size() - back]; tap.offset == i * line.stride) {
        tap.weight += weight;
        return;
      }
    }
    taps.push_back({i * line.stride, weight});
  }
};

template <class T>
Launch roi_align_of(const Setup& s) {
  const Shape input = s.shape();
  const Shape output = s.out_shape();
  const std::vector<Line> lines = lines_of(input);
  const bool takes_max = s.node.string("mode") == "max";
  const int64_t ratio = s.node.integer("sampling_ratio");
  const std::array<Binning, 2> binnings = {
      {{lines[0], output[2], ratio, takes_max}, {lines[1], output[3], ratio, takes_max}}};
  const bool is_centred = s.node.string("coordinate_transformation_mode") == "half_pixel";
  return [=, scale = T{s.node.real("spatial_scale")}](const Call& call) {
    const int64_t bins = output[2] * output[3];
    const auto cycles = static_cast<double>(bins * (16 * input[1] + 200));
    call.team().for_ranges(output[0], cycles, [&](int64_t region, int64_t end) {
      Sampler<T> sampler(input[1], input[2] * input[3], bins, takes_max);
      const auto describe = [&](int64_t bin, std::vector<Taps>& axes) {
        const T* corners = call.in<T>(1) + 4 * region;
        const T shift = is_centred ? 0.5 : 0;
        for (const int i : {0, 1}) {
          const T start = corners[1 - i] * scale - shift;
          const T extent = corners[3 - i] * scale - shift - start;
          binnings[i].add_taps(start, is_centred ? extent : std::max<T>(extent, 1),
                               i == 0 ? bin / output[3] : bin % output[3], axes[i]);
        }
      };
      for (; region < end; ++region) {
        const int64_t image =
            checked_batch_index(static_cast<double>(call.in<int64_t>(2)[region]), input[0]);
        sampler.run(call.in<T>(0) + image * product(input, 1),
                    call.out<T>() + region * input[1] * bins, bins, 2, describe);
      }
    });
  };
}

Launch grid_sample(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return grid_sample_of<T>(s); });
}

Launch deformed_patches(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return deformed_patches_of<T>(s); });
}

Launch roi_align(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return roi_align_of<T>(s); });
}

}  // namespace

void add_sampling(KernelTable& table) {
  table.add(
      "GridSample",
      [](const Node& node) {
        return native_floats(node) && node.input(0)->dtype() == node.input(1)->dtype();
      },
      grid_sample);
  table.add(ops::kDeformedPatches, native_floats, deformed_patches);
  table.add("RoiAlign", native_floats, roi_align);
}

}  // namespace onward::cpu
