// GridSample and RoiAlign, which interpolate an image at positions that come from a tensor.

#include <algorithm>

#include "providers/cpu/compute/image/bilinear_sampler.h"
#include "providers/cpu/kernels/image/images.h"

namespace onward::cpu {
namespace {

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
      const T* grid = call.in<T>(1);
      const auto coordinate = [&](int64_t point, size_t i) {
        // The grid lists the innermost axis first.
        const T unit = grid[(at + point) * rank + rank - 1 - i] + 1;
        const auto size = static_cast<T>(lines[i].size);
        return lines[i].aligns_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
      };
      const auto describe = [&](int64_t point, std::vector<Taps>& axes) {
        for (size_t i = 0; i < rank; ++i) lines[i].add_taps(coordinate(point, i), axes[i]);
      };
      while (at < end) {
        const T* x = call.in<T>(0) + at / points * channels * plane;
        T* y = call.out<T>() + at / points * channels * points + at % points;
        const int64_t count = std::min(end - at, points - at % points);
        if (BilinearSampler<T>::suits(lines)) {
          BilinearSampler<T>(lines, channels, points).run(x, y, count, [&](int64_t point) {
            return Position<T>{coordinate(point, 0), coordinate(point, 1)};
          });
        } else {
          sampler.run(x, y, count, rank, describe);
        }
        at += count;
      }
    });
  };
}

/// A Binning says how RoiAlign cuts one axis of a region into bins, and each bin into samples.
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
  table.add("RoiAlign", native_floats, roi_align);
}

}  // namespace onward::cpu
