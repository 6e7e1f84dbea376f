// Files and onnxruntime's C API pack the elements that are narrower than a byte, from the low bits
// up.
#pragma once

#include "base/memory/tensor.h"

namespace onward {

/// Returns the bytes that `count` elements of any type take in that form.
size_t packed_size(DType dtype, int64_t count);

/// Returns a vector of bytes.
Tensor pack_bits(const Tensor& tensor);
Tensor unpack_bits(DType dtype, const Shape& shape, const uint8_t* packed);

}  // namespace onward
