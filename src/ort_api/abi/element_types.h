// onnxruntime numbers the element types as ONNX does, but for three that it took up in another
// order.
#pragma once

#include "base/numbers/dtype.h"
#include "ort_api/abi/types.h"

namespace onward::ort {

constexpr ONNXTensorElementDataType number_of(DType dtype) {
  const int number = dtype == DType::kUInt2        ? 24
                     : dtype == DType::kInt2       ? 25
                     : dtype == DType::kFloat8E8M0 ? 26
                                                   : static_cast<int>(dtype);
  return static_cast<ONNXTensorElementDataType>(number);
}

/// Throws if the number is no type's.
inline DType dtype_numbered(ONNXTensorElementDataType number) {
  for (const DType moved : {DType::kUInt2, DType::kInt2, DType::kFloat8E8M0}) {
    if (number == number_of(moved)) return moved;
  }
  return dtype_from_onnx(number);
}

/// Does the same, but takes 0 as kUndefined.
inline DType dtype_or_undefined(ONNXTensorElementDataType number) {
  return number == 0 ? DType::kUndefined : dtype_numbered(number);
}

}  // namespace onward::ort
