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

/// Regions finds the taps of RoiAlign's bins.
template <class T>
struct Regions {
  explicit Regions(const Setup& s)
      : input(s.shape()),
        count(s.shape(1)[0]),
        height(s.node.integer("output_height")),
        width(s.node.integer("output_width")),
        ratio(s.node.integer("sampling_ratio")),
        scale(s.node.real("spatial_scale")),
        takes_max(s.node.string("mode") == "max"),
        is_centred(s.node.string("coordinate_transformation_mode") == "half_pixel") {}

  /// Returns where the region's image starts.
  int64_t image_of(const Call& call, int64_t region) const {
    return checked_batch_index(static_cast<double>(call.in<int64_t>(2)[region]), input[0]) *
           product(input, 1);
  }

  void add_taps(const Call& call, int64_t region, int64_t bin, std::vector<Taps>& axes) const {
    const T* corners = call.in<T>(1) + 4 * region;
    const T shift = is_centred ? 0.5 : 0;
    for (const int i : {0, 1}) {
      const T start = corners[1 - i] * scale - shift;
      const T extent = corners[3 - i] * scale - shift - start;
      const Binning binning = {
          {input[2 + i], i == 0 ? input[3] : 1}, i == 0 ? height : width, ratio, takes_max};
      binning.add_taps(start, is_centred ? extent : std::max<T>(extent, 1),
                       i == 0 ? bin / width : bin % width, axes[i]);
    }
  }

  Shape input;
  int64_t count;
  int64_t height;
  int64_t width;
  int64_t ratio;
  T scale;
  bool takes_max;
  bool is_centred;
};

template <class T>
Launch roi_align_of(const Setup& s) {
  return [r = Regions<T>(s)](const Call& call) {
    const int64_t bins = r.height * r.width;
    const int64_t channels = r.input[1];
    call.team().for_ranges(r.count, static_cast<double>(bins * (16 * channels + 200)),
                           [&](int64_t region, int64_t end) {
                             Sampler<T> sampler(channels, product(r.input, 2), bins, r.takes_max);
                             for (; region < end; ++region) {
                               sampler.run(call.in<T>(0) + r.image_of(call, region),
                                           call.out<T>() + region * channels * bins, bins, 2,
                                           [&](int64_t bin, std::vector<Taps>& axes) {
                                             r.add_taps(call, region, bin, axes);
                                           });
                             }
                           });
  };
}

/// Regions overlap, so each thread takes some channels of all of them.
template <class T>
Launch roi_align_gradient_of(const Setup& s) {
  return [r = Regions<T>(s)](const Call& call) {
    const int64_t bins = r.height * r.width;
    const int64_t channels = r.input[1];
    const int64_t plane = product(r.input, 2);
    std::fill_n(call.out<T>(), product(r.input), 0);
    call.team().for_ranges(
        channels, static_cast<double>(16 * r.count * bins), [&](int64_t begin, int64_t end) {
          std::vector<Taps> axes(2);
          Taps taps;
          for (int64_t i = 0; i < r.count * bins; ++i) {
            for (Taps* each : {&axes[0], &axes[1], &taps}) each->clear();
            r.add_taps(call, i / bins, i % bins, axes);
            for (const Tap& row : axes[0]) {
              for (const Tap& column : axes[1])
                taps.push_back({row.offset + column.offset, row.weight * column.weight});
            }
            const int64_t image = r.image_of(call, i / bins);
            for (int64_t c = begin; c < end && !taps.empty(); ++c) {
              const T* x = call.in<T>(0) + image + c * plane;
              const T dy = call.in<T>(3)[(i / bins * channels + c) * bins + i % bins];
              const auto term = [&](const Tap& tap) {
                return static_cast<T>(tap.weight) * x[tap.offset];
              };
              for (const Tap& tap : r.takes_max
                                        ? std::span(std::ranges::max_element(taps, {}, term), 1)
                                        : std::span(taps))
                call.out<T>()[image + c * plane + tap.offset] += static_cast<T>(tap.weight) * dy;
            }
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

Launch roi_align_gradient(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return roi_align_gradient_of<T>(s); });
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
  table.add(ops::kRoiAlignGradient, native_floats, roi_align_gradient);
}

}  // namespace onward::cpu
