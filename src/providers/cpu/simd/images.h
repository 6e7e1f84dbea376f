// What the kernels for channels-last images are given.
#pragma once

#include "providers/cpu/simd/kernels.h"

namespace onward::cpu::simd {

/// A WindowRun is neighbouring output pixels whose windows have the same taps inside the image.
struct WindowRun {
  const void* input;     ///< This is the first pixel's first tap.
  int64_t pixel_stride;  ///< This leads from one pixel's window to the next one's.
  const int64_t* tap_offsets;
  int64_t taps;
  void* output;
  int64_t pixels;
  int64_t channels;
  int64_t output_stride;  ///< This leads from one pixel of the output to the next.
};

/// A LineRun is `count` neighbouring numbers, whose taps are neighbours too. So vectors run along
/// the line, however few channels there are.
struct LineRun {
  const float* input;
  const int64_t* tap_offsets;
  int64_t taps;
  float* output;
  int64_t count;
};

/// A DepthwiseRow is one output row of a depthwise convolution that is not dilated along the row.
struct DepthwiseRow {
  static constexpr int64_t kMaxLines = 7;

  /// Each Line is a row of the image that the window covers, with its row of the kernel: [taps,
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
  int64_t padding;  ///< This much padding lies before the first pixel.
  int64_t input_pixels;
  int64_t pixels;
  int64_t channels;
  const float* bias;
  Activation activation;
  float* output;
};

/// These are the operands of y = activation(the tile that `sums` transforms to + bias + addend).
struct WinogradOutput {
  const float* sums;  ///< Each point has whole vectors of filters.
  int64_t stride;     ///< This leads from one point to the next.
  int64_t filters;
  float* y;
  const float* addend;  ///< It is laid out like y, and may be y.
  int64_t row_stride;
  int64_t pixel_stride;
  /// These say how much of the tile lies in the image.
  int64_t rows;
  int64_t columns;
  const float* bias;
  Activation activation;
};

/// A TilePlace says which pixel a tile starts at, and how much of it lies in the image.
struct TilePlace {
  int64_t pixel;
  int64_t rows;
  int64_t columns;
};

struct IntegerWinogradOutput {
  const int32_t* sums;  ///< Each point has whole vectors of filters for each tile.
  int64_t stride;       ///< This leads from one point to the next.
  const TilePlace* places;
  int64_t tiles;
  int64_t image_width;
};

}  // namespace onward::cpu::simd
