// A convolution whose windows lie largely in the padding, as widely dilated ones do. Each box of
// the result is a product of its own, with only the taps that it has inside the image.
#pragma once

#include "ops/geometry.h"
#include "providers/cpu/compute/elementwise/strided_copy.h"
#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

class ClippedProducts {
 public:
  /// Returns whether this saves enough of the multiplications.
  static bool suits(const ops::Window& window, int64_t batch, int64_t filters);

  /// The channels and filters are those of one group.
  ClippedProducts(const simd::Kernels& simd, const ops::Window& window, int64_t batch,
                  int64_t groups, int64_t channels, int64_t filters, simd::Activation activation,
                  int threads);

  size_t scratch_bytes() const { return scratch_floats_ * sizeof(float); }

  /// A is the images, channels last and not padded. B is as ConvWeights lays it out. There is no
  /// addend.
  void run(Team& team, const GemmOperands& operands, float* scratch) const;

 private:
  /// A Box is multiplied into the scratch memory, and copied from there to its place.
  struct Box {
    int64_t input;
    int64_t output;
    Gemm product;
    StridedCopy copy;
  };

  int64_t channels_;
  int64_t filters_;
  int64_t group_size_ = 0;
  int64_t scratch_floats_ = 0;
  std::vector<Box> boxes_;
};

}  // namespace onward::cpu
