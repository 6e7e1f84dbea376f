#include "providers/cpu/compute/convolution/line_pool.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/compute/elementwise/strided_copy.h"

namespace onward::cpu {
namespace {

/// Short lines go in blocks of this size, which share the cost of each call.
constexpr int64_t kBlockLineFloats = 1 << 10;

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
      rows_(outer_axes(window), batch, axis_.input * channels),
      length_(round_up(line_pixels(axis_), axis_.stride) * channels),
      block_lines_(std::max<int64_t>(kBlockLineFloats / length_, 1)),
      sorts_phases_(axis_.stride > 1 && channels < simd.lanes) {
  for (int64_t tap = 0; tap < axis_.kernel; ++tap) {
    const int64_t pixel = tap * axis_.dilation;
    offsets_.push_back(sorts_phases_
                           ? pixel % axis_.stride * (block_lines_ * length_ / axis_.stride) +
                                 pixel / axis_.stride * channels
                           : pixel * channels);
  }
  if (!count) return;
  for (const auto& outer : outer_axes(window)) whole_rows_ *= static_cast<double>(outer.kernel);
  for (const auto& stretch : StretchedAxis::sliding(axis_, INT64_MAX).stretches) {
    const int64_t taps = count == Count::kInside   ? stretch.taps
                         : count == Count::kPadded ? stretch.padded_taps
                                                   : axis_.kernel;
    factors_.insert(factors_.end(), stretch.count * channels,
                    static_cast<float>(1 / (static_cast<double>(taps) * whole_rows_)));
  }
  const size_t width = factors_.size();
  factors_.resize(block_lines_ * width);
  for (size_t i = width; i < factors_.size(); ++i) factors_[i] = factors_[i - width];
}

void LinePool::run(Team& team, const float* x, float* y) const {
  const int64_t width = rows_.channels();
  const int64_t result_width = axis_.output * channels_;
  const int64_t block = block_lines_ * length_;
  rows_.for_each_range(team, static_cast<double>(axis_.kernel + 1) / 16, [&](const auto& each) {
    std::vector<float> lines(3 * block, count_ ? 0 : -HUGE_VALF);
    // These rows of the result follow each other, so a block may hold those of several runs.
    std::vector<float> corrections;
    float* result = nullptr;
    const auto finish = [&] {
      pool_along(lines.data(), std::ssize(corrections), &lines[block], result);
      if (count_) divide(corrections, result);
      corrections.clear();
    };
    each([&](const WindowRuns::Run& run) {
      const Ints& taps = run.taps->offsets;
      const double rows = count_ == Count::kInside   ? taps.size()
                          : count_ == Count::kPadded ? run.taps->padded_count
                                                     : whole_rows_;
      for (int64_t row = 0; row < run.pixels; ++row) {
        if (corrections.empty()) result = y + (run.output / width + row) * result_width;
        simd_->pool_line(
            op_, {x + run.input + row * rows_.pixel_stride(), taps.data(), std::ssize(taps),
                  &lines[corrections.size() * length_ + axis_.pad_begin * channels_], width});
        corrections.push_back(static_cast<float>(whole_rows_ / rows));
        if (std::ssize(corrections) == block_lines_) finish();
      }
    });
    if (!corrections.empty()) finish();
  });
}

void LinePool::divide(std::span<const float> corrections, float* sums) const {
  constexpr simd::Operator kMul = simd::Operator::kMul;
  const int64_t width = axis_.output * channels_;
  simd_->binary(kMul, sums, 1, factors_.data(), 1, sums, std::ssize(corrections) * width);
  for (const float correction : corrections) {
    if (correction != 1) simd_->binary(kMul, sums, 1, &correction, 0, sums, width);
    sums += width;
  }
}

void LinePool::pool_along(const float* lines, int64_t count, float* spare, float* y) const {
  constexpr int64_t kSize = sizeof(float);
  const int64_t stride = axis_.stride;
  const int64_t width = axis_.output * channels_;
  if (stride > 1 && !sorts_phases_) {
    for (int64_t i = 0; i < count; ++i) {
      const simd::WindowRun run = {lines + i * length_, stride * channels_, offsets_.data(),
                                   axis_.kernel,        y + i * width,      axis_.output,
                                   channels_,           channels_};
      count_ ? simd_->sum_pool(run, nullptr, 1) : simd_->max_pool(run);
    }
    return;
  }
  const int64_t block = block_lines_ * length_;
  const int64_t step = length_ / stride;
  if (sorts_phases_) {
    if (channels_ == 1)
      simd_->transpose(lines, stride, count * step, stride, spare, block / stride);
    for (int64_t phase = 0; channels_ > 1 && phase < stride; ++phase) {
      copy_rows(lines + phase * channels_, stride * channels_ * kSize,
                spare + phase * (block / stride), channels_ * kSize, channels_ * kSize,
                count * step / channels_);
    }
    lines = spare;
  }
  // All the lines are pooled as one, and the windows that straddle two are then left out.
  const bool is_dense = count == 1 || step == width;
  simd_->pool_line(op_, {lines, offsets_.data(), axis_.kernel, is_dense ? y : spare + block,
                         (count - 1) * step + width});
  if (!is_dense) copy_rows(spare + block, step * kSize, y, width * kSize, width * kSize, count);
}

}  // namespace onward::cpu
