// How a convolution's float32 weights are laid out.
#pragma once

#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

/// A depthwise convolution's weights are [taps, channels of a group, all filters]. Any other has a
/// packed matrix of [taps * channels, filters] for each group. For Winograd's method, a tile's
/// points take the place of the taps.
class ConvWeights {
 public:
  /// `shape` is ONNX's: [filters, channels of a group, kernel...]. With `is_flipped` it is a
  /// ConvTranspose's, and the layout is that of the Conv which does the same.
  ConvWeights(const simd::Kernels& simd, const Shape& shape, int64_t groups, bool is_flipped,
              Words words = Words::kFloat32, int64_t winograd_tile = 0);

  /// Groups of 2 or 4 channels with as many filters count too, since several share a vector.
  bool is_depthwise() const {
    return groups > 1 && filters == channels &&
           (channels == 1 || ((channels == 2 || channels == 4) && !is_flipped && simd_->lanes > 1));
  }
  /// Tells apart the layouts that one tensor may have.
  int64_t kind() const {
    return 32 * groups + (is_flipped ? 16 : 0) + 2 * winograd_tile + static_cast<int64_t>(words);
  }
  /// Returns the number of rows of the packed matrix.
  int64_t rows() const;
  /// Returns the size of one group's weights, in words.
  int64_t group_size() const;
  int64_t size() const {
    return is_depthwise() ? groups * taps * channels * filters : groups * group_size();
  }

  /// `weights` may be unaligned.
  void pack(const float* weights, float* packed, Team& team) const;

  int64_t groups;
  int64_t filters;   ///< This counts the filters in each group.
  int64_t channels;  ///< This counts the channels in each group.
  int64_t taps;
  bool is_flipped;
  Words words;
  int64_t winograd_tile;

 private:
  const simd::Kernels* simd_;
};

}  // namespace onward::cpu
