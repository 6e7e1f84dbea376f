#include "providers/cpu/compute/convolution/line_pool.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/compute/elementwise/strided_copy.h"

namespace onward::cpu {
namespace {

ops::Window outer_axes(const ops::Window& window) {
  return window.size() > 1 ? ops::Window(window.begin(), window.end() - 1)
                           : ops::Window{{1, 1, 1, 0, 0, 1, 1}};
}

/// Counts the pixels of a line, from the first window's start to the image's or the last window's
/// end.
int64_t line_pixels(const ops::WindowAxis<int64_t>& axis) {
  return std::max(axis.pad_begin + axis.input,
                  (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1);
}

}  // namespace

bool LinePool::suits(const simd::Kernels& simd, const ops::Window& window, int64_t channels) {
  const auto& axis = window.back();
  if (axis.input * channels < 2 * simd.lanes || line_pixels(axis) > 4 * axis.input ||
      axis.stride > 2 * axis.kernel)
    return false;
  double rows = 1;
  for (const auto& outer : outer_axes(window))
    rows *= static_cast<double>(std::min(outer.kernel, outer.input));
  const auto [kernel, stride] =
      std::array{static_cast<double>(axis.kernel), static_cast<double>(axis.stride)};
  return channels < simd.lanes || rows * kernel > (rows + 2) * stride + kernel;
}

LinePool::LinePool(const simd::Kernels& simd, const ops::Window& window, int64_t batch,
                   int64_t channels, std::optional<Count> count)
    : simd_(&simd),
      axis_(window.back()),
      channels_(channels),
      count_(count),
      op_(count ? simd::Operator::kAdd : simd::Operator::kMax),
      rows_(outer_axes(window), batch, axis_.input * channels) {
  for (int64_t tap = 0; tap < axis_.kernel; ++tap)
    offsets_.push_back(tap * axis_.dilation * channels);
  if (!count) return;
  for (const auto& outer : outer_axes(window)) whole_rows_ *= static_cast<double>(outer.kernel);
  for (const auto& stretch : StretchedAxis::sliding(axis_, INT64_MAX).stretches) {
    const int64_t taps = count == Count::kInside   ? stretch.taps
                         : count == Count::kPadded ? stretch.padded_taps
                                                   : axis_.kernel;
    factors_.insert(factors_.end(), stretch.count * channels, 1 / static_cast<float>(taps));
  }
}

void LinePool::run(Team& team, const float* x, float* y) const {
  const int64_t width = rows_.channels();
  const int64_t result_width = axis_.output * channels_;
  const int64_t length = line_pixels(axis_) * channels_;
  rows_.for_each(team, static_cast<double>(axis_.kernel + 1) / 16, [&](const WindowRuns::Run& run) {
    // The second half holds the windows at every pixel, from which a stride picks.
    std::vector<float> lines(2 * length, count_ ? 0 : -HUGE_VALF);
    const Ints& taps = run.taps->offsets;
    const double rows = count_ == Count::kInside   ? taps.size()
                        : count_ == Count::kPadded ? run.taps->padded_count
                                                   : whole_rows_;
    std::vector<float> factors(factors_.size());
    std::ranges::transform(factors_, factors.begin(),
                           [scale = static_cast<float>(1 / rows)](float f) { return f * scale; });
    float* result = y + run.output / width * result_width;
    for (int64_t row = 0; row < run.pixels; ++row, result += result_width) {
      simd_->pool_line(op_, {x + run.input + row * rows_.pixel_stride(), taps.data(),
                             std::ssize(taps), &lines[axis_.pad_begin * channels_], width});
      pool_along(lines.data(), &lines[length], result);
      if (count_)
        simd_->binary(simd::Operator::kMul, result, 1, factors.data(), 1, result, result_width);
    }
  });
}

void LinePool::pool_along(const float* line, float* spare, float* y) const {
  const int64_t step = axis_.stride * channels_;
  if (axis_.stride == 1)
    return simd_->pool_line(op_,
                            {line, offsets_.data(), axis_.kernel, y, axis_.output * channels_});
  if (channels_ >= simd_->lanes) {
    const simd::WindowRun run = {line, step,         offsets_.data(), axis_.kernel,
                                 y,    axis_.output, channels_,       channels_};
    return count_ ? simd_->sum_pool(run, nullptr, 1) : simd_->max_pool(run);
  }
  simd_->pool_line(
      op_, {line, offsets_.data(), axis_.kernel, spare, (axis_.output - 1) * step + channels_});
  constexpr int64_t kSize = sizeof(float);
  copy_rows(spare, step * kSize, y, channels_ * kSize, channels_ * kSize, axis_.output);
}

}  // namespace onward::cpu
