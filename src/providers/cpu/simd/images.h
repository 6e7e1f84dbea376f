// What the kernels for channels-last images are given.
#pragma once

#include "providers/cpu/simd/kernels.h"

namespace onward::cpu::simd {

/// Neighbouring output pixels whose windows have the same taps inside the image.
struct WindowRun {
  const void* input;     ///< The first pixel's first tap.
  int64_t pixel_stride;  ///< From one pixel's window to the next one's.
  const int64_t* tap_offsets;
  int64_t taps;
  void* output;
  int64_t pixels;
  int64_t channels;
};

/// One output row of a depthwise convolution that is not dilated along the row.
struct DepthwiseRow {
  static constexpr int64_t kMaxLines = 7;

  /// The rows of the image that the window covers, each with its row of the kernel: [taps,
  /// channels].
  struct Line {
    const float* input;
    const float* weights;
  };

  static constexpr bool has_kernel(int64_t taps, int64_t stride) {
    return (taps == 3 || taps == 5 || taps == 7) && (stride == 1 || stride == 2);
  }

  Line lines[kMaxLines];
  int64_t line_count;
  int64_t taps;
  int64_t stride;
  int64_t padding;  ///< Before the first pixel.
  int64_t input_pixels;
  int64_t pixels;
  int64_t channels;
  const float* bias;
  Activation activation;
  float* output;
};

/// y = activation(the tile that `sums` transforms to + bias + addend)
struct WinogradOutput {
  const float* sums;  ///< Whole vectors of filters, for each point.
  int64_t stride;     ///< From point to point.
  int64_t filters;
  float* y;
  const float* addend;  ///< Laid out like y, and may be y.
  int64_t row_stride;
  int64_t pixel_stride;
  /// How much of the tile lies in the image.
  int64_t rows;
  int64_t columns;
  const float* bias;
  Activation activation;
};

}  // namespace onward::cpu::simd
