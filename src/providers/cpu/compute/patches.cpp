#include "providers/cpu/compute/patches.h"

namespace onward::cpu {
namespace {

/// Each of `offsets` becomes `count` of them, `step` apart.
void subdivide(Ints& offsets, int64_t count, int64_t step) {
  Ints finer;
  finer.reserve(offsets.size() * count);
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < count; ++i) finer.push_back(offset + i * step);
  }
  offsets = std::move(finer);
}

}  // namespace

GemmShape patches_of(const Shape& padded_image, const ops::Window& window, int64_t channels,
                     int64_t filters, int64_t groups) {
  const Ints strides = strides_of(padded_image);
  GemmShape shape{0, filters, channels, padded_image.back(), groups * filters, {0}};
  subdivide(shape.row_offsets, padded_image[0], strides[0]);
  for (size_t i = 0; i < window.size(); ++i) {
    subdivide(shape.row_offsets, window[i].output, window[i].stride * strides[i + 1]);
    const int64_t tap_step = window[i].dilation * strides[i + 1];
    if (i + 1 == window.size() && tap_step == shape.depth) {
      shape.depth *= window[i].kernel;  // Taps that touch are one segment.
    } else {
      subdivide(shape.segment_offsets, window[i].kernel, tap_step);
    }
  }
  shape.m = std::ssize(shape.row_offsets);
  return shape;
}

}  // namespace onward::cpu
