#include "base/memory/packed_bits.h"

namespace onward {

size_t packed_size(DType dtype, int64_t count) {
  const int bits = info(dtype).bits;
  return bits < 8 ? ceil_div(count * bits, 8) : count * size_of(dtype);
}

Tensor pack_bits(const Tensor& tensor) {
  const auto bytes = static_cast<int64_t>(packed_size(tensor.dtype(), tensor.size()));
  Tensor result = Tensor::zeros(DType::kUInt8, {bytes});
  auto* const packed = result.data<uint8_t>();
  const int64_t bits = info(tensor.dtype()).bits;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const unsigned window = (tensor.data<uint8_t>()[i] & ((1U << bits) - 1)) << (i * bits % 8);
    packed[i * bits / 8] |= window;
    if (window > 0xFF) packed[i * bits / 8 + 1] |= window >> 8;
  }
  return result;
}

Tensor unpack_bits(DType dtype, const Shape& shape, const uint8_t* packed) {
  Tensor tensor(dtype, shape);
  const int64_t bits = info(dtype).bits;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t byte = i * bits / 8;
    const int64_t shift = i * bits % 8;
    const unsigned window = packed[byte] | (shift + bits > 8 ? packed[byte + 1] << 8 : 0);
    tensor.data<uint8_t>()[i] = static_cast<uint8_t>(window >> shift & ((1U << bits) - 1));
  }
  return tensor;
}

}  // namespace onward
