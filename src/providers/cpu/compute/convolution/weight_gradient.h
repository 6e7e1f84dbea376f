// The gradient of a convolution's weights, from images with their channels last.
#pragma once

#include <functional>

#include "ops/geometry.h"
#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

struct WeightGradientShape {
  ops::Window window;
  int64_t batch;
  int64_t groups;
  int64_t channels;  ///< This counts the channels in each group.
  int64_t filters;   ///< This counts the filters in each group.
  Words words;
  bool allows_winograd;
};

struct WeightGradient {
  size_t scratch_bytes;
  /// `dw` has ONNX's layout.
  std::function<void(Team&, const float* dy, const float* x, float* dw, float* scratch)> run;
};

/// Chooses a method. There is at least one pixel.
WeightGradient plan_weight_gradient(const simd::Kernels& simd, const WeightGradientShape& shape,
                                    int threads);

}  // namespace onward::cpu
