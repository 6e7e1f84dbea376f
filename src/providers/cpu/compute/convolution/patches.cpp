#include "providers/cpu/compute/convolution/patches.h"

#include <algorithm>
#include <utility>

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

/// Turns each row into `axis.count` rows. Axes that continue each other are merged.
void add_rows(GemmShape& shape, RowAxis axis) {
  shape.m *= axis.count;
  if (axis.count == 1) return;
  if (!shape.row_grid.empty() && shape.row_grid.back().stride == axis.count * axis.stride) {
    axis.count *= shape.row_grid.back().count;
    shape.row_grid.pop_back();
  }
  shape.row_grid.push_back(axis);
}

}  // namespace

GemmShape patches_of(const Shape& padded_image, const ops::Window& window, int64_t channels,
                     int64_t filters, int64_t groups) {
  const Ints strides = strides_of(padded_image);
  GemmShape shape{1, filters, channels, padded_image.back(), groups * filters};
  add_rows(shape, {padded_image[0], strides[0]});
  for (size_t i = 0; i < window.size(); ++i) {
    // A step longer than the image is never taken, and in elements it could overflow.
    const auto in_elements = [&](int64_t step) {
      return std::min(step, padded_image[i + 1]) * strides[i + 1];
    };
    add_rows(shape, {window[i].output, in_elements(window[i].stride)});
    const int64_t tap_stride = in_elements(window[i].dilation);
    if (i + 1 == window.size() && tap_stride == shape.depth) {
      shape.depth *= window[i].kernel;  // Taps that touch are one strip.
    } else {
      subdivide(shape.strip_offsets, window[i].kernel, tap_stride);
    }
  }
  if (shape.row_grid.size() == 1) shape.a_stride = std::exchange(shape.row_grid, {})[0].stride;
  return shape;
}

}  // namespace onward::cpu
