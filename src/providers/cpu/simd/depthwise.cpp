// Depthwise convolution with the usual kernel widths and strides. Neighbouring windows overlap, and
// with those fixed, each pixel is loaded once for all the windows that hold it.

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// Makes `kPixels` pixels from `first` on. Only a block `kAtEdge` may reach past either row.
template <int kTaps, int kStride, int kPixels, bool kAtEdge>
void convolve_block(const DepthwiseRow& row, int64_t first) {
  const int64_t channels = row.channels;
  const int64_t origin = first * kStride - row.padding;
  const auto width = static_cast<uint64_t>(row.input_pixels);
  const int64_t pixels = row.pixels - first;
  const bool clamps = row.activation.function == Function::kClamp;
  const Vec low = splat(clamps ? row.activation.a : -kInfinity);
  const Vec high = splat(clamps ? row.activation.b : kInfinity);
  float* output = row.output + first * channels;
  for_each_span(channels, [&](auto span) {
    Vec totals[kPixels];
    const Vec bias = row.bias != nullptr ? span.get(row.bias) : splat(0);
    ONWARD_UNROLL for (Vec& total : totals) total = bias;
    for (int64_t i = 0; i < row.line_count; ++i) {
      const DepthwiseRow::Line line = row.lines[i];
      Vec weights[kTaps];
      ONWARD_UNROLL for (int t = 0; t < kTaps; ++t) weights[t] =
          span.get(line.weights + t * channels);
      int64_t at = origin * channels;
      ONWARD_UNROLL for (int j = 0; j < (kPixels - 1) * kStride + kTaps; ++j, at += channels) {
        if (kAtEdge && static_cast<uint64_t>(origin + j) >= width) continue;
        const Vec x = span.get(line.input + at);
        ONWARD_UNROLL for (int t = j % kStride; t < kTaps; t += kStride) {
          const int pixel = (j - t) / kStride;
          if (j >= t && pixel < kPixels) totals[pixel] = hn::MulAdd(x, weights[t], totals[pixel]);
        }
      }
    }
    ONWARD_UNROLL for (int i = 0; i < kPixels; ++i) {
      if (!kAtEdge || i < pixels) span.put(clamp(totals[i], low, high), output + i * channels);
    }
  });
}

template <int kTaps, int kStride, int kPixels>
void convolve_in_blocks(const DepthwiseRow& row) {
  for (int64_t first = 0; first < row.pixels; first += kPixels) {
    const int64_t origin = first * kStride - row.padding;
    const bool is_inside = origin >= 0 && first + kPixels <= row.pixels &&
                           origin + (kPixels - 1) * kStride + kTaps <= row.input_pixels;
    (is_inside ? convolve_block<kTaps, kStride, kPixels, false>
               : convolve_block<kTaps, kStride, kPixels, true>)(row, first);
    if (row.activation.function > Function::kClamp) {
      activate_block(row.activation, row.output + first * row.channels, 0, 1,
                     least(kPixels, row.pixels - first) * row.channels);
    }
  }
}

/// Images tend to be seven times a power of two wide, or else a multiple of eight.
template <int kTaps, int kStride>
void convolve(const DepthwiseRow& row) {
  (row.pixels % 7 == 0 && row.pixels % 8 != 0 ? convolve_in_blocks<kTaps, kStride, 7>
                                              : convolve_in_blocks<kTaps, kStride, 8>)(row);
}

void depthwise_row(const DepthwiseRow& row) {
  static constexpr decltype(&depthwise_row) kLoops[3][2] = {{convolve<3, 1>, convolve<3, 2>},
                                                            {convolve<5, 1>, convolve<5, 2>},
                                                            {convolve<7, 1>, convolve<7, 2>}};
  kLoops[row.taps / 2 - 1][row.stride - 1](row);
}

}  // namespace

void add_depthwise(Kernels& table) { table.depthwise_row = depthwise_row; }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
