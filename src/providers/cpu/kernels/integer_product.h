// What the kernels of IntegerLinear and IntegerConv share.
#pragma once

#include "providers/cpu/compute/integer_gemm.h"
#include "providers/cpu/kernels/epilogue.h"
#include "providers/cpu/lowering/integer_ops.h"

namespace onward::cpu {

/// The inputs after the weights.
class IntegerEpilogue : public Epilogue {
 public:
  IntegerEpilogue(Setup& s, const Simd& simd, const Shape& product_shape)
      : Epilogue(s, simd, product_shape),
        zero_step_(step_of(s, kWeightZeroInput)),
        offset_step_(step_of(s, kOffsetsInput)),
        scale_step_(step_of(s, kScalesInput)) {}

  /// Those of the product that makes the columns from `column` on.
  IntegerOperands operands(const Call& call, const uint8_t* a, const int32_t* packed_b,
                           int64_t column = 0) const {
    const auto own = [&](const float* all) { return all != nullptr ? all + column : nullptr; };
    return {a,
            packed_b,
            target(call) + column,
            {call.in<uint8_t>(kInputZeroInput)},
            Broadcast<uint8_t>{call.in<uint8_t>(kWeightZeroInput), zero_step_}.from(column),
            Broadcast<int32_t>{call.in<int32_t>(kOffsetsInput), offset_step_}.from(column),
            Broadcast<float>{call.in<float>(kScalesInput), scale_step_}.from(column),
            own(call.in<float>(kBiasInput)),
            own(addend(call))};
  }

 private:
  static int64_t step_of(const Setup& s, size_t i) { return s.has(i) && s.size(i) > 1 ? 1 : 0; }

  int64_t zero_step_;
  int64_t offset_step_;
  int64_t scale_step_;
};

}  // namespace onward::cpu
