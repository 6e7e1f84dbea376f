#pragma once

#include <algorithm>

#include "providers/cpu/compute/convolution/patches.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

/// A PaddedImage is a copy of the image with zeros around it, so that no patch is special. It costs
/// about 1% of a 3x3 convolution's time. In bfloat16 the copy is also what rounds.
class PaddedImage {
 public:
  PaddedImage(Setup& s, const Simd& simd, ops::Window window, int64_t batch, int64_t channels,
              Words words = Words::kFloat32)
      : simd_(&simd), window_(std::move(window)), channels_(channels), words_(words) {
    shape_ = {batch};
    for (const auto& axis : window_) shape_.push_back(axis.input + axis.pad_begin + axis.pad_end);
    shape_.push_back(words_in(channels_, words_));
    if (channels_ > 0 && (words != Words::kFloat32 || element_count(shape_) != s.size()))
      scratch_ = s.reserve(element_count(shape_) * sizeof(float));
  }

  /// The channels are counted in words.
  const Shape& shape() const { return shape_; }

  const float* of(const Call& call) const {
    if (!scratch_) return call.in<float>(0);
    auto* padded = call.scratch<float>(*scratch_);
    const int64_t last = std::ssize(window_);
    const int64_t length = shape_[last] * shape_.back();
    call.team().for_ranges(product(shape_, 0, last), static_cast<double>(length) / 4,
                           [&](int64_t row, int64_t end) {
                             for (; row < end; ++row) {
                               fill_row(unpadded_row(call.in<float>(0), window_, channels_, row),
                                        padded + row * length);
                             }
                           });
    return padded;
  }

 private:
  void fill_row(const float* source, float* target) const {
    const auto& axis = window_.back();
    const int64_t pixel = shape_.back();
    target = std::fill_n(target, axis.pad_begin * pixel, 0.0F);
    if (source != nullptr) {
      make_words(*simd_, words_, source, axis.input * channels_, target);
    } else {
      std::fill_n(target, axis.input * pixel, 0.0F);
    }
    std::fill_n(target + axis.input * pixel, axis.pad_end * pixel, 0.0F);
  }

  const Simd* simd_;
  ops::Window window_;
  int64_t channels_;
  Words words_;
  Shape shape_;
  std::optional<size_t> scratch_;
};

}  // namespace onward::cpu
