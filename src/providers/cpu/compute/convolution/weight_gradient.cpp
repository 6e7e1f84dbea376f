#include "providers/cpu/compute/convolution/weight_gradient.h"

#include <algorithm>

#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/compute/convolution/winograd.h"
#include "providers/cpu/compute/linear/transposed_product.h"
#include "providers/cpu/simd/training.h"

namespace onward::cpu {
namespace {

constexpr int64_t kSliceRows = TransposedProduct::kSliceRows;

int64_t taps_of(const ops::Window& window) {
  int64_t taps = 1;
  for (const auto& axis : window) taps *= axis.kernel;
  return taps;
}

/// Copies the patches of output pixels, tap by tap, with zeros for the padding.
class PatchReader {
 public:
  explicit PatchReader(const WeightGradientShape& s) : window_(s.window), channels_(s.channels) {
    Shape image = {s.batch};
    Shape patch;
    for (const auto& axis : window_) {
      image.push_back(axis.input);
      patch.push_back(axis.kernel);
      pixels_ *= axis.output;
    }
    image.push_back(s.groups * s.channels);
    patch.push_back(s.channels);
    image_strides_ = strides_of(image);
    patch_strides_ = strides_of(patch);
  }

  int64_t pixels() const { return pixels_; }

  /// Reads those of `count` pixels from `pixel` on, and puts them `stride` apart. `x` points at the
  /// group's first channel.
  void read(const float* x, int64_t pixel, int64_t count, float* patches, int64_t stride) const {
    const int64_t width = window_.back().output;
    for (const int64_t end = pixel + count; pixel < end; pixel += count) {
      count = std::min(end - pixel, width - pixel % width);
      read_axis(0, x + pixel / pixels_ * image_strides_[0], pixel % pixels_, pixels_,
                {patches, count, stride});
      patches += count * stride;
    }
  }

 private:
  /// A Line has the same part of the patches of neighbours along the last axis.
  struct Line {
    float* patch;
    int64_t count;
    int64_t stride;
  };

  /// The line starts at `pixel`, which is one of the `block` outputs of the axes from `i` on.
  void read_axis(size_t i, const float* x, int64_t pixel, int64_t block, Line line) const {
    if (i + 1 == window_.size()) return read_last_axis(x, pixel, line);
    const auto& axis = window_[i];
    block /= axis.output;
    const int64_t origin = pixel / block * axis.stride - axis.pad_begin;
    for (int64_t tap = 0; tap < axis.kernel; ++tap, line.patch += patch_strides_[i]) {
      const int64_t position = origin + tap * axis.dilation;
      if (position >= 0 && position < axis.input) {
        read_axis(i + 1, x + position * image_strides_[i + 1], pixel % block, block, line);
        continue;
      }
      for (int64_t j = 0; j < line.count; ++j)
        std::fill_n(line.patch + j * line.stride, patch_strides_[i], 0.0F);
    }
  }

  void read_last_axis(const float* x, int64_t pixel, Line line) const {
    const auto& axis = window_.back();
    const int64_t step = image_strides_[window_.size()];
    for (int64_t origin = pixel * axis.stride - axis.pad_begin; line.count > 0;
         --line.count, origin += axis.stride, line.patch += line.stride) {
      if (axis.dilation * step == channels_ && origin >= 0 && origin + axis.kernel <= axis.input) {
        std::copy_n(x + origin * step, axis.kernel * channels_, line.patch);
        continue;
      }
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t position = origin + tap * axis.dilation;
        float* target = line.patch + tap * channels_;
        position >= 0 && position < axis.input ? std::copy_n(x + position * step, channels_, target)
                                               : std::fill_n(target, channels_, 0.0F);
      }
    }
  }

  ops::Window window_;
  int64_t channels_;
  int64_t pixels_ = 1;
  Ints image_strides_;
  Ints patch_strides_;
};

WeightGradient from_patches(const simd::Kernels& simd, const WeightGradientShape& s, int threads) {
  const PatchReader patches(s);
  const int64_t taps = taps_of(s.window);
  const int64_t depth = taps * s.channels;
  const bool is_pointwise = std::ranges::all_of(s.window, [](const auto& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  });
  const TransposedProduct sum(
      simd, {s.batch * patches.pixels(), s.filters, depth, s.groups, s.words}, threads);
  const int64_t sum_floats = s.groups * sum.result_stride();
  const int64_t patch_stride = odd_lines(depth);
  const int64_t own_floats = sum_floats + threads * kSliceRows * patch_stride;
  return {own_floats * sizeof(float) + sum.scratch_bytes(),
          [=, &simd](Team& team, const float* dy, const float* x, float* dw, float* scratch) {
            const auto fill = [&](const TransposedProduct::Slice& slice, int member) {
              float* rows = scratch + sum_floats + member * kSliceRows * patch_stride;
              for (int64_t group = 0; group < s.groups; ++group) {
                const int64_t at = slice.first * s.groups + group;
                slice.give_a(group, dy + at * s.filters, s.groups * s.filters);
                if (is_pointwise) {
                  slice.give_b(group, x + at * s.channels, s.groups * s.channels);
                  continue;
                }
                patches.read(x + group * s.channels, slice.first, slice.rows, rows, patch_stride);
                slice.give_b(group, rows, patch_stride);
              }
            };
            if (taps == 1 && s.groups == 1) return sum.run(team, fill, dw, scratch + own_floats);
            sum.run(team, fill, scratch, scratch + own_floats);
            team.for_ranges(
                s.groups * s.filters, static_cast<double>(depth), [&](int64_t i, int64_t end) {
                  for (; i < end; ++i) {
                    const float* filter =
                        scratch + i / s.filters * sum.result_stride() + i % s.filters * depth;
                    simd.transpose(filter, s.channels, taps, s.channels, dw + i * depth, taps);
                  }
                });
          }};
}

/// The gradient of the transformed weights is, for each point, the sum over tiles of the
/// transformed input times the gradient of the product.
WeightGradient by_winograd(const simd::Kernels& simd, const WeightGradientShape& s, int64_t tile,
                           int threads) {
  const Tiles tiles(tile, s.window, s.batch);
  const TransposedProduct sum(simd, {tiles.count, s.filters, s.channels, tiles.points}, threads);
  const int64_t sum_floats = tiles.points * sum.result_stride();
  const int64_t stride = odd_lines(std::max(s.filters, s.channels));
  const int64_t point_stride = odd_lines(kSliceRows * stride);
  const int64_t thread_floats = tiles.points * point_stride;
  const int64_t own_floats = sum_floats + threads * thread_floats;
  return {own_floats * sizeof(float) + sum.scratch_bytes(),
          [=, &simd, &kernels = winograd_kernels(simd, tile), zeros = std::vector<float>(stride)](
              Team& team, const float* dy, const float* x, float* dw, float* scratch) {
            const auto fill = [&](const TransposedProduct::Slice& slice, int member) {
              float* points = scratch + sum_floats + member * thread_floats;
              for (int64_t i = 0; i < slice.rows; ++i) {
                const auto pixels =
                    tiles.outputs(slice.first + i, dy, std::span(zeros).first(s.filters));
                kernels.output_gradient(pixels.data(), s.filters, points + i * stride,
                                        point_stride);
              }
              for (int64_t i = 0; i < tiles.points; ++i)
                slice.give_a(i, points + i * point_stride, stride);
              for (int64_t i = 0; i < slice.rows; ++i) {
                const auto pixels =
                    tiles.inputs(slice.first + i, x, std::span(zeros).first(s.channels));
                kernels.input(pixels.data(), s.channels, points + i * stride, point_stride);
              }
              for (int64_t i = 0; i < tiles.points; ++i)
                slice.give_b(i, points + i * point_stride, stride);
            };
            sum.run(team, fill, scratch, scratch + own_floats);
            team.for_each(s.filters, [&](int64_t filter, int member) {
              float* taps = scratch + sum_floats + member * thread_floats;
              kernels.filter_gradient(scratch + filter * s.channels, sum.result_stride(),
                                      s.channels, taps);
              simd.transpose(taps, s.channels, 9, s.channels, dw + filter * s.channels * 9, 9);
            });
          }};
}

/// Each image has sums of its own, as [taps, channels].
WeightGradient plan_depthwise(const simd::Kernels& simd, const WeightGradientShape& s) {
  const auto runs = std::make_shared<const WindowRuns>(s.window, 1, s.groups);
  const int64_t taps = taps_of(s.window);
  const int64_t size = taps * s.groups;
  return {(s.batch + 1) * size * sizeof(float),
          [=, &simd](Team& team, const float* dy, const float* x, float* dw, float* scratch) {
            team.for_each(s.batch, [&](int64_t image, int) {
              float* sums = scratch + (image + 1) * size;
              std::fill_n(sums, size, 0.0F);
              Team alone(1);
              runs->for_each(alone, 0, [&](const WindowRuns::Run& run) {
                for (size_t tap = 0; tap < run.taps->offsets.size(); ++tap) {
                  const float* pixels =
                      x + image * runs->input_size() + run.input + run.taps->offsets[tap];
                  simd.training.add_column_sums(
                      {{dy + image * runs->output_size() + run.output, s.groups},
                       {pixels, runs->pixel_stride()},
                       run.pixels,
                       s.groups,
                       nullptr,
                       sums + run.taps->weight_offsets[tap]});
                }
              });
            });
            simd.reduce_columns(simd::Operator::kAdd, scratch + size, size, s.batch, size, scratch);
            simd.transpose(scratch, s.groups, taps, s.groups, dw, taps);
          }};
}

}  // namespace

WeightGradient plan_weight_gradient(const simd::Kernels& simd, const WeightGradientShape& s,
                                    int threads) {
  if (s.groups > 1 && s.channels == 1 && s.filters == 1) return plan_depthwise(simd, s);
  const int64_t tile =
      s.allows_winograd && s.groups == 1
          ? best_tile_for_changing_weights(simd, s.window, s.batch, s.channels, s.filters, s.words)
          : 0;
  return tile != 0 ? by_winograd(simd, s, tile, threads) : from_patches(simd, s, threads);
}

}  // namespace onward::cpu
