// What the kernels of IntegerLinear and IntegerConv share.
#pragma once

#include "providers/cpu/compute/quantized/integer_gemm.h"
#include "providers/cpu/kernels/linear/epilogue.h"
#include "providers/cpu/lowering/integer_ops.h"

namespace onward::cpu {

/// Returns `layout` with the pairing that a node's weights were packed in.
inline CodeMatrices with_pairing(CodeMatrices layout, const Node& node) {
  if (const Ints& numbers = node.ints("pairing"); !numbers.empty())
    layout.pairing = {numbers[0], numbers[1]};
  return layout;
}

/// An IntegerEpilogue reads the inputs that follow the weights.
class IntegerEpilogue : public Epilogue {
 public:
  IntegerEpilogue(Setup& s, const Simd& simd, const Shape& product_shape)
      : Epilogue(s, simd, product_shape),
        post_ops_{activation(),
                  {coding_of(s.node, "rounding"), coding_of(s.node, "residual_coding"),
                   coding_of(s.node, "result_coding")}},
        zero_stride_(stride_of(s, kWeightZeroInput)),
        offset_stride_(stride_of(s, kOffsetsInput)),
        scale_stride_(stride_of(s, kScalesInput)) {}

  const IntegerPostOps& post_ops() const { return post_ops_; }

  /// Returns the operands of the product that makes the columns from `column` on.
  IntegerOperands operands(const Call& call, const uint8_t* a, const int32_t* packed_b,
                           int64_t column = 0) const {
    const auto* bias = call.in<float>(kBiasInput);
    const auto* factors = call.in<float>(kFactorsInput);
    const auto* residual = reinterpret_cast<const std::byte*>(addend(call));
    return {a,
            packed_b,
            reinterpret_cast<std::byte*>(target(call)) + column * post_ops_.result_bytes(),
            {call.in<uint8_t>(kInputZeroInput)},
            Broadcast<uint8_t>{call.in<uint8_t>(kWeightZeroInput), zero_stride_}.from(column),
            Broadcast<int32_t>{call.in<int32_t>(kOffsetsInput), offset_stride_}.from(column),
            Broadcast<float>{call.in<float>(kScalesInput), scale_stride_}.from(column),
            bias != nullptr ? bias + column : nullptr,
            residual != nullptr ? residual + column * post_ops_.addend_bytes() : nullptr,
            factors != nullptr ? factors + column : nullptr};
  }

 private:
  static int64_t stride_of(const Setup& s, size_t i) { return s.has(i) && s.size(i) > 1 ? 1 : 0; }

  IntegerPostOps post_ops_;
  int64_t zero_stride_;
  int64_t offset_stride_;
  int64_t scale_stride_;
};

}  // namespace onward::cpu
