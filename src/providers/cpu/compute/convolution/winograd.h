// 3x3 convolution by Winograd's method. A tile of n by n outputs takes (n + 2)^2 multiplications
// for each channel and filter, in place of 9 n^2: a quarter for n = 4, and four ninths for n = 2.
#pragma once

#include "providers/cpu/compute/convolution/winograd_tiles.h"
#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

/// Returns the tile that is fastest for a window, or 0 if the direct product is. The size of an
/// output that is unknown is given as -1. The channels and filters are those of one group.
int64_t best_winograd_tile(const ops::Window& window, int64_t channels, int64_t filters,
                           Words direct);

/// Makes the same choice for weights that are transformed in each run, or for their gradient.
int64_t best_tile_for_changing_weights(const simd::Kernels& simd, const ops::Window& window,
                                       int64_t batch, int64_t channels, int64_t filters,
                                       Words direct);

inline const simd::WinogradKernels& winograd_kernels(const simd::Kernels& simd, int64_t tile) {
  return tile == 2 ? simd.winograd2 : simd.winograd4;
}

/// Works on a block of tiles at a time, so that what it transforms stays in the L2 cache. Each
/// block reads all the weights, so many threads on a small image share out the points instead.
/// A tile that the method cannot compute accurately, as one with a NaN or an outlier among its
/// inputs, is computed directly instead.
class Winograd {
 public:
  Winograd(const simd::Kernels& simd, int64_t tile, const ops::Window& window, int64_t batch,
           int64_t groups, int64_t channels, int64_t filters, simd::Activation activation,
           int threads);

  size_t scratch_bytes() const;
  /// A is the images, channels last and not padded. B is as ConvWeights lays it out.
  void run(Team& team, const GemmOperands& operands, float* scratch) const;

 private:
  /// Returns whether many threads would each read less memory in `run_by_points`.
  bool prefers_points() const;
  void run_by_blocks(Team& team, const GemmOperands& operands, float* scratch) const;
  void run_by_points(Team& team, const GemmOperands& operands, float* scratch) const;

  void transform_inputs(const float* images, int64_t first, int64_t end, float* inputs) const;
  void multiply(const float* inputs, int64_t tiles, const float* weights, int64_t filter,
                int64_t first_point, int64_t end_point, float* sums) const;
  void transform_outputs(const float* sums, int64_t first, int64_t end, int64_t filter,
                         const GemmOperands& operands) const;
  /// Returns the 3x3 weights of the panel that starts at `filter`, from the transformed ones.
  std::vector<float> taps_of(const float* weights, int64_t filter) const;
  void convolve_directly(const float* images, int64_t tile, const float* taps,
                         const simd::WinogradOutput& target) const;

  const simd::Kernels* simd_;
  Tiles tiles_;
  int64_t groups_;
  int64_t channels_;
  int64_t filters_;
  /// These count the channels of all the slices that a tile reads, and the room for them.
  int64_t depth_;
  int64_t tile_stride_;
  simd::Activation activation_;
  int threads_;
  std::vector<float> blank_pixel_;
  int64_t blocks_;
  bool is_by_points_;
  /// These strides lead from one point of a tile to the next, in the transformed inputs and in the
  /// sums.
  int64_t pixel_stride_;
  int64_t sum_stride_;
};

}  // namespace onward::cpu
