// Col2Im, and the col2im that is the second half of ConvTranspose. Both add overlapping patches
// into an image.

#include <algorithm>

#include "ops/convolution/conv_transpose.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Says what is added into one row of the image: neighbouring taps of one patch, which fall a
/// dilation apart, or one tap of neighbouring patches, which fall a stride apart.
enum class Along : uint8_t { kTaps, kPatches };
struct Contribution {
  int64_t patch;
  int64_t tap;
  int64_t pixel;
  int64_t count;
};

/// Goes by the pixels of the image, so that threads never meet and each sum has a fixed order.
class Col2Im {
 public:
  /// The window's `input` is the image, and its `output` counts the patches.
  explicit Col2Im(ops::Window window) : window_(std::move(window)) {
    for (const auto& axis : window_) {
      pixels *= axis.input;
      patches *= axis.output;
      taps *= axis.kernel;
    }
  }

  int64_t pixels = 1;
  int64_t patches = 1;
  int64_t taps = 1;

  int64_t stride() const { return window_.back().stride; }
  int64_t dilation() const { return window_.back().dilation; }

  /// For stretches of pixels of `images` images, calls `start(image, first pixel, count)` and then
  /// `add(image, contribution)` for all that land there.
  template <Along kAlong, class Start, class Add>
  void run(Team& team, int64_t images, double cycles_per_tap, const Start& start,
           const Add& add) const {
    const int64_t width = window_.back().input;
    const double depth = static_cast<double>(patches * taps) / static_cast<double>(pixels) + 1;
    // A short stretch is still in the cache when its patches are added.
    const auto longest = static_cast<int64_t>(4096 / cycles_per_tap) + 16;
    team.for_ranges(images * pixels, depth * cycles_per_tap, [&](int64_t at, int64_t end) {
      while (at < end) {
        const int64_t image = at / pixels;
        const int64_t pixel = at % pixels;
        const int64_t count = std::min({end - at, width - pixel % width, longest});
        start(image, pixel, count);
        for_each_row(0, pixel, pixels, 0, 0, [&](int64_t patch, int64_t tap) {
          const auto contribute = [&](const Contribution& contribution) {
            add(image, contribution);
          };
          if constexpr (kAlong == Along::kTaps) {
            add_along_taps(patch, tap, pixel, count, contribute);
          } else {
            add_along_patches(patch, tap, pixel, count, contribute);
          }
        });
        at += count;
      }
    });
  }

 private:
  /// Calls `body(row of patches, row of taps)` for those that land in the row of `pixel`, which is
  /// one of the `block` pixels of the axes from `i` on.
  void for_each_row(size_t i, int64_t pixel, int64_t block, int64_t patch, int64_t tap,
                    FunctionRef<void(int64_t, int64_t)> body) const {
    if (i + 1 == window_.size()) return body(patch, tap);
    const auto& axis = window_[i];
    block /= axis.input;
    const int64_t position = pixel / block + axis.pad_begin;
    for (int64_t k = 0; k < axis.kernel && k * axis.dilation <= position; ++k) {
      const int64_t origin = position - k * axis.dilation;
      if (origin % axis.stride != 0 || origin / axis.stride >= axis.output) continue;
      for_each_row(i + 1, pixel % block, block, patch * axis.output + origin / axis.stride,
                   tap * axis.kernel + k, body);
    }
  }

  template <class Body>
  void add_along_taps(int64_t patch_row, int64_t tap_row, int64_t pixel, int64_t count,
                      const Body& body) const {
    const auto& axis = window_.back();
    const int64_t begin = pixel % axis.input + axis.pad_begin;
    const int64_t end = begin + count;
    const int64_t reach = (axis.kernel - 1) * axis.dilation;
    const int64_t last = std::min(axis.output, ceil_div(end, axis.stride));
    for (int64_t i = ceil_div(std::max<int64_t>(begin - reach, 0), axis.stride); i < last; ++i) {
      const int64_t origin = i * axis.stride;
      const int64_t first = origin >= begin ? 0 : ceil_div(begin - origin, axis.dilation);
      const int64_t stop =
          origin + reach < end ? axis.kernel : ceil_div(end - origin, axis.dilation);
      if (first >= stop) continue;
      body({patch_row * axis.output + i, tap_row * axis.kernel + first,
            pixel + origin + first * axis.dilation - begin, stop - first});
    }
  }

  template <class Body>
  void add_along_patches(int64_t patch_row, int64_t tap_row, int64_t pixel, int64_t count,
                         const Body& body) const {
    const auto& axis = window_.back();
    int64_t begin = pixel % axis.input + axis.pad_begin;
    for (int64_t k = 0; k < axis.kernel && begin + count > 0; ++k, begin -= axis.dilation) {
      const int64_t first = begin > 0 ? ceil_div(begin, axis.stride) : 0;
      const int64_t stop = std::min(axis.output, ceil_div(begin + count, axis.stride));
      if (first >= stop) continue;
      body({patch_row * axis.output + first, tap_row * axis.kernel + k,
            pixel + first * axis.stride - begin, stop - first});
    }
  }

  ops::Window window_;
};

template <class T>
void add_into(const Simd& simd, const T* x, T* y, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    if (count >= 2 * simd.lanes) return simd.binary(simd::Operator::kAdd, y, 1, x, 1, y, count);
  }
  for (int64_t i = 0; i < count; ++i) y[i] += x[i];
}

template <class T>
Launch conv_transpose_col2im_of(const Setup& s, const Simd& simd) {
  const Shape input = s.shape();
  const Shape weights = s.ints(1);
  const Col2Im geometry(
      ops::transposed_window(s.node, {input.begin() + 1, input.end() - 1}, ops::spatial(weights)));
  const int64_t groups = s.node.integer("group");
  const int64_t filters = weights[1];
  const int64_t channels = groups * filters;
  return [=, &simd, batch = input[0]](const Call& call) {
    const T* bias = call.in<T>(2);
    const T* patches = call.in<T>(0);
    T* images = call.out<T>();
    const auto start = [&](int64_t image, int64_t pixel, int64_t count) {
      T* y = images + (image * geometry.pixels + pixel) * channels;
      if (bias == nullptr) std::fill_n(y, count * channels, T{0});
      for (; bias != nullptr && count > 0; --count) y = std::copy_n(bias, channels, y);
    };
    const auto add = [&](int64_t image, const Contribution& at) {
      const T* x = patches + (image * geometry.patches + at.patch) * geometry.taps * channels;
      T* y = images + (image * geometry.pixels + at.pixel) * channels;
      if (groups == 1 && geometry.dilation() == 1) {
        return add_into(simd, x + at.tap * channels, y, at.count * channels);
      }
      for (int64_t k = 0; k < at.count; ++k, y += geometry.dilation() * channels) {
        for (int64_t group = 0; group < groups; ++group) {
          add_into(simd, x + (group * geometry.taps + at.tap + k) * filters, y + group * filters,
                   filters);
        }
      }
    };
    geometry.run<Along::kTaps>(call.team(), batch, static_cast<double>(channels + 8) / 4, start,
                               add);
  };
}

Launch conv_transpose_col2im(Setup& s, const Simd& simd) {
  return visit_float(s.dtype(), [&]<class T>() { return conv_transpose_col2im_of<T>(s, simd); });
}

/// Computes straight from the definition. It serves nodes that cannot be decomposed, for want of a
/// rank.
template <class T>
Launch plain_conv_transpose_of(const Setup& s) {
  const Shape input = s.shape(0);
  const Shape weights = s.shape(1);
  const Col2Im geometry(ops::transposed_window(s.node, ops::spatial(input), ops::spatial(weights)));
  const int64_t groups = s.node.integer("group");
  const int64_t depth = weights[0] / groups;
  const int64_t filters = weights[1];
  return [=, planes = input[0] * groups * filters](const Call& call) {
    const auto start = [&](int64_t plane, int64_t pixel, int64_t count) {
      const T* bias = call.in<T>(2);
      std::fill_n(call.out<T>() + plane * geometry.pixels + pixel, count,
                  bias != nullptr ? bias[plane % (groups * filters)] : 0);
    };
    const auto add = [&](int64_t plane, const Contribution& at) {
      T* y = call.out<T>() + plane * geometry.pixels + at.pixel;
      for (int64_t i = 0; i < depth; ++i) {
        const int64_t channel = plane / filters * depth + i;
        const T* x = call.in<T>(0) + channel * geometry.patches + at.patch;
        const int64_t filter = channel % weights[0] * filters + plane % filters;
        const T w = call.in<T>(1)[filter * geometry.taps + at.tap];
        for (int64_t k = 0; k < at.count; ++k) y[k * geometry.stride()] += x[k] * w;
      }
    };
    geometry.run<Along::kPatches>(call.team(), planes, static_cast<double>(depth + 1), start, add);
  };
}

Launch plain_conv_transpose(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return plain_conv_transpose_of<T>(s); });
}

Launch col2im(Setup& s) {
  const Col2Im geometry(ops::window_of(s.node, s.ints(1), s.ints(2)));
  return visit_number(s.dtype(), [&]<class T>() -> Launch {
    return [geometry, planes = product(s.out_shape(), 0, 2)](const Call& call) {
      const T* columns = call.in<T>(0);
      T* images = call.out<T>();
      const auto start = [&](int64_t plane, int64_t pixel, int64_t count) {
        std::fill_n(images + plane * geometry.pixels + pixel, count, T{0});
      };
      const auto add = [&](int64_t plane, const Contribution& at) {
        const T* x = columns + (plane * geometry.taps + at.tap) * geometry.patches + at.patch;
        T* y = images + plane * geometry.pixels + at.pixel;
        for (int64_t k = 0, count = at.count, step = geometry.stride(); k < count; ++k) {
          y[k * step] = Plus()(y[k * step], x[k]);
        }
      };
      geometry.run<Along::kPatches>(call.team(), planes, 2, start, add);
    };
  });
}

}  // namespace

void add_conv_transpose(KernelTable& table) {
  table.add(ops::kConvTransposeCol2Im, native_floats, conv_transpose_col2im);
  table.add(
      "ConvTranspose",
      [](const Node& node) { return native_floats(node) && node.output()->rank() < 0; },
      plain_conv_transpose);
  table.add("Col2Im", native_numbers, col2im);
}

}  // namespace onward::cpu
