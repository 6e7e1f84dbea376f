#include "providers/cpu/compute/convolution/depthwise_rows.h"

#include <algorithm>
#include <array>

#include "providers/cpu/simd/images.h"

namespace onward::cpu {
namespace {

using simd::DepthwiseRow;

/// Neighbouring bands both make the input rows that they share, so a band should not be thin.
constexpr int64_t kGoodBandRows = 24;

}  // namespace

bool DepthwiseRows::suits(const Ints& kernel, const Ints& strides, const Ints& dilations) {
  return kernel.size() == 2 && kernel[0] <= DepthwiseRow::kMaxLines &&
         DepthwiseRow::has_kernel(kernel[1], strides.empty() ? 1 : strides.back()) &&
         std::ranges::count(dilations, 1) == std::ssize(dilations);
}

DepthwiseRows::DepthwiseRows(const simd::Kernels& simd, const ops::Window& window, int64_t batch,
                             int64_t channels, simd::Activation activation, int threads)
    : simd_(&simd),
      rows_(window[0]),
      columns_(window[1]),
      batch_(batch),
      channels_(channels),
      activation_(activation),
      threads_(threads),
      line_floats_(round_up(columns_.input * channels, 16)),
      thread_floats_(rows_.kernel * line_floats_ + round_up(columns_.output * channels, 16)) {
  const auto outputs = static_cast<double>(batch * rows_.output * columns_.output * channels);
  const auto taps = static_cast<double>(rows_.kernel * columns_.kernel);
  threads_ = Team::threads_for(outputs * taps / static_cast<double>(simd.lanes), threads);
  threads_ = static_cast<int>(std::clamp<int64_t>(batch * rows_.output, 1, threads_));
}

void DepthwiseRows::run(Team& team, const Operands& operands, float* scratch) const {
  const int64_t rows = batch_ * rows_.output;
  if (threads_ == 1) return convolve(operands, 0, rows, scratch);
  const int64_t bands = threads_ * std::clamp<int64_t>(rows / threads_ / kGoodBandRows, 1, 4);
  team.for_each(bands, Team::cycles_for(threads_), [&](int64_t band, int member) {
    convolve(operands, rows * band / bands, rows * (band + 1) / bands,
             scratch + member * thread_floats_);
  });
}

void DepthwiseRows::convolve(const Operands& operands, int64_t first_row, int64_t end,
                             float* scratch) const {
  struct Held {
    int64_t row = -1;
    const float* data = nullptr;
  };
  std::array<Held, DepthwiseRow::kMaxLines> ring;
  DepthwiseRow r = {.taps = columns_.kernel,
                    .stride = columns_.stride,
                    .padding = columns_.pad_begin,
                    .input_pixels = columns_.input,
                    .pixels = columns_.output,
                    .channels = channels_,
                    .bias = operands.bias,
                    .activation = activation_};
  for (int64_t row = first_row; row < end; ++row) {
    const int64_t top = row % rows_.output * rows_.stride - rows_.pad_begin;
    r.line_count = 0;
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + rows_.kernel, rows_.input);
         ++y) {
      const int64_t wanted = row / rows_.output * rows_.input + y;
      const int64_t slot = y % rows_.kernel;
      if (ring[slot].row != wanted)
        ring[slot] = {wanted, operands.input(wanted, scratch + slot * line_floats_)};
      r.lines[r.line_count++] = {ring[slot].data,
                                 operands.weights + (y - top) * r.taps * channels_};
    }
    r.output = operands.output != nullptr ? operands.output + row * r.pixels * channels_
                                          : scratch + rows_.kernel * line_floats_;
    simd_->depthwise_row(r);
    operands.finish(row, r.output);
  }
}

}  // namespace onward::cpu
