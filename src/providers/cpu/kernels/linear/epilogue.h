// The end of a Linear or Conv node: adding the residual, and the activation.
#pragma once

#include <optional>

#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

/// Normally the product's own kernel does both as it stores each tile. When it cannot, or the
/// residual turns out to broadcast, the product goes to scratch memory and `finish` does them.
class Epilogue {
 public:
  Epilogue(Setup& s, const Simd& simd, const Shape& product_shape, bool kernel_can_add = true);

  // These say what the product's kernel is to use.

  simd::Activation activation() const { return walk_ ? simd::Activation() : activation_; }
  const float* addend(const Call& call) const;
  float* target(const Call& call) const;

  void finish(const Call& call) const;

 private:
  const Simd* simd_;
  simd::Activation activation_;
  std::optional<Walk> walk_;
  size_t scratch_ = 0;
};

}  // namespace onward::cpu
