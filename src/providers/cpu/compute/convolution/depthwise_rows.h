// A depthwise convolution, row by row. It does little arithmetic for each number that it reads, so
// the work before and after it is best done a row at a time too, while the rows are in the cache.
#pragma once

#include "base/system/thread_pool.h"
#include "ops/geometry.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

class DepthwiseRows {
 public:
  /// Rows are counted through the whole batch.
  struct Operands {
    const float* weights;
    const float* bias;
    /// Gives a row of the input, which it may first make in `spare`.
    FunctionRef<const float*(int64_t row, float* spare)> input;
    /// If null, each row of the result lasts only for the call of `finish`.
    float* output;
    FunctionRef<void(int64_t row, const float* result)> finish;
  };

  /// Returns whether there is a kernel for a window of this kind. Empty strides or dilations stand
  /// for ones.
  static bool suits(const Ints& kernel, const Ints& strides, const Ints& dilations);

  DepthwiseRows(const simd::Kernels& simd, const ops::Window& window, int64_t batch,
                int64_t channels, simd::Activation activation, int threads);

  size_t scratch_bytes() const { return threads_ * thread_floats_ * sizeof(float); }
  void run(Team& team, const Operands& operands, float* scratch) const;

 private:
  void convolve(const Operands& operands, int64_t first_row, int64_t end, float* scratch) const;

  const simd::Kernels* simd_;
  ops::WindowAxis<int64_t> rows_;
  ops::WindowAxis<int64_t> columns_;
  int64_t batch_;
  int64_t channels_;
  simd::Activation activation_;
  int threads_;
  int64_t line_floats_;
  int64_t thread_floats_;
};

}  // namespace onward::cpu
