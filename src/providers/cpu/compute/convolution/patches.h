// A convolution as a matrix product whose rows are patches of a padded, channels-last image.
#pragma once

#include "ops/geometry.h"
#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

/// The product for one of `groups` groups, each with `channels` of the image and `filters` filters.
GemmShape patches_of(const Shape& padded_image, const ops::Window& window, int64_t channels,
                     int64_t filters, int64_t groups);

/// Returns where a row of the padded images starts in those without padding; null if it lies in the
/// padding.
template <class T>
const T* unpadded_row(const T* images, const ops::Window& window, int64_t channels, int64_t row) {
  int64_t stride = window.back().input * channels;
  for (auto axis = window.rbegin() + 1; axis != window.rend(); ++axis) {
    const int64_t padded = axis->pad_begin + axis->input + axis->pad_end;
    const int64_t position = row % padded - axis->pad_begin;
    if (position < 0 || position >= axis->input) return nullptr;
    images += position * stride;
    stride *= axis->input;
    row /= padded;
  }
  return images + row * stride;
}

}  // namespace onward::cpu
