// How a convolution's float32 weights are laid out.
#pragma once

#include "base/shape.h"
#include "base/thread_pool.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// A depthwise convolution's weights are [taps, channels]. Any other has a packed matrix of
/// [taps * channels, filters] for each group.
class ConvWeights {
 public:
  /// `shape` is ONNX's: [filters, channels of a group, kernel...].
  ConvWeights(const simd::Kernels& simd, const Shape& shape, int64_t groups);

  bool is_depthwise() const { return groups > 1 && filters == 1 && channels == 1; }
  /// In floats.
  int64_t group_size() const;
  int64_t size() const { return is_depthwise() ? groups * taps : groups * group_size(); }

  /// `weights` may be unaligned.
  void pack(const float* weights, float* packed, Team& team) const;

  int64_t groups;
  int64_t filters;   ///< In each group.
  int64_t channels;  ///< Likewise.
  int64_t taps;

 private:
  const simd::Kernels* simd_;
};

}  // namespace onward::cpu
