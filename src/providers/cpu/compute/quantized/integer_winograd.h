// 3x3 convolution of 8-bit codes by Winograd's method, for CPUs that have no dot product of bytes.
//
// A tile of 4 by 4 outputs takes a quarter of the multiplications, each of 16 bits. With the
// weights' transform scaled to integers, the outputs come 576 times too large, modulo 2^32. That
// determines them exactly while they are below 2^25, which the weights are checked to ensure.
#pragma once

#include "providers/cpu/compute/convolution/winograd_tiles.h"
#include "providers/cpu/compute/quantized/integer_gemm.h"

namespace onward::cpu {

class IntegerWinograd {
 public:
  /// Returns whether the method is exact for these weights, which have one group and ONNX's layout,
  /// and faster than the direct product. The size of an output that is unknown is given as -1.
  static bool suits(const simd::Kernels& simd, const ops::Window& window, const Tensor& weights,
                    Broadcast<uint8_t> zeros);
  /// Returns the size of the packed weights, in words.
  static int64_t packed_words(const simd::Kernels& simd, const Shape& weights);
  static void pack(const simd::Kernels& simd, const Tensor& weights, Broadcast<uint8_t> zeros,
                   int32_t* packed, Team& team);

  IntegerWinograd(const simd::Kernels& simd, const ops::Window& window, int64_t batch, DType dtype,
                  const Shape& weights, IntegerPostOps post_ops, int threads);

  size_t scratch_bytes() const { return threads_ * thread_words_ * sizeof(int32_t); }
  /// A is the images, channels last and not padded. The weights' zero points are packed with them.
  void run(Team& team, const IntegerOperands& operands, int32_t* scratch) const;

 private:
  void multiply(const int32_t* inputs, int64_t tiles, const int32_t* weights, int64_t filter,
                int32_t* sums) const;
  void transform_outputs(const int32_t* sums, int64_t first, int64_t end, int64_t filter,
                         const IntegerOperands& operands) const;

  const simd::Kernels* simd_;
  Tiles tiles_;
  bool is_signed_;
  /// This counts the words that a pixel's channels take, at 16 bits each.
  int64_t depth_;
  int64_t filters_;
  IntegerPostOps post_ops_;
  int threads_;
  int64_t blocks_;
  /// These lead from one point of a tile to the next, in the transformed inputs and in the sums.
  int64_t pixel_stride_;
  int64_t sum_stride_;
  int64_t thread_words_;
};

}  // namespace onward::cpu
