#include "view.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace onward::dml::interpreter {
namespace {

size_t size_of(DataType type) {
  constexpr std::array<size_t, 12> kSizes = {0, 4, 2, 4, 2, 1, 4, 2, 1, 8, 8, 8};
  expect(type > DataType::kUnknown && type <= DataType::kInt64, "the DataType is not valid");
  return kSizes[static_cast<size_t>(type)];
}

template <class T>
Number read(const std::byte* at) {
  T value = 0;
  std::memcpy(&value, at, sizeof value);
  return value;
}

Number from_half(uint32_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                                    : std::ldexp(fraction + (exponent > 0 ? 1024.0F : 0),
                                                 std::max(exponent, 1) - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

uint64_t to_half(double x) {
  const uint64_t sign = std::signbit(x) ? 0x8000 : 0;
  if (std::isnan(x)) return 0x7E00;
  if (std::abs(x) >= 65520) return sign | 0x7C00;
  const int exponent = x == 0 ? -14 : std::max(std::ilogb(x), -14);
  return sign | ((uint64_t{1024} * (exponent + 14)) +
                 static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(x), 10 - exponent))));
}

Number decode(DataType type, const std::byte* at) {
  switch (type) {
    case DataType::kFloat32:
      return read<float>(at);
    case DataType::kFloat16:
      return from_half(static_cast<uint32_t>(read<uint16_t>(at)));
    case DataType::kUInt8:
      return read<uint8_t>(at);
    case DataType::kUInt16:
      return read<uint16_t>(at);
    case DataType::kUInt32:
      return read<uint32_t>(at);
    case DataType::kUInt64:
      return read<uint64_t>(at);
    case DataType::kInt8:
      return read<int8_t>(at);
    case DataType::kInt16:
      return read<int16_t>(at);
    case DataType::kInt32:
      return read<int32_t>(at);
    default:
      return read<int64_t>(at);
  }
}

uint64_t encode(DataType type, Number x) {
  if (type == DataType::kFloat32) return std::bit_cast<uint32_t>(static_cast<float>(x));
  if (type == DataType::kFloat16) return to_half(static_cast<double>(x));
  if (!std::isfinite(x)) return 0x5A5A5A5A5A5A5A5A;
  const auto size =
      static_cast<uint64_t>(std::abs(x) < 0x1p64L ? std::abs(x) : std::fmod(std::abs(x), 0x1p64L));
  return x < 0 ? 0 - size : size;
}

}  // namespace

int64_t count_of(const Sizes& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

Sizes packed_strides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

View::View(const TensorDesc& tensor) {
  expect(tensor.Type == TensorType::kBuffer && tensor.Desc != nullptr,
         "a tensor is not a buffer's");
  const auto& given = *static_cast<const BufferTensorDesc*>(tensor.Desc);
  expect(given.DimensionCount >= 1 && given.DimensionCount <= kMostDimensions,
         "a tensor must have from 1 to 8 dimensions");
  type = given.DataType;
  sizes = array(given.Sizes, given.DimensionCount);
  strides = given.Strides != nullptr ? array(given.Strides, rank()) : packed_strides(sizes);
  total_bytes = given.TotalTensorSizeInBytes;
  alignment = given.GuaranteedBaseOffsetAlignment;
  is_owned = given.Flags == TensorFlags::kOwnedByDml;
  expect(is_owned || given.Flags == TensorFlags::kNone, "a tensor's Flags are not valid");
  expect(std::ranges::count(sizes, 0) == 0, "a size of zero is not valid");

  Sizes last = sizes;
  for (int64_t& each : last) --each;
  const uint64_t implied = ((offset_of(last, strides) + 1) * size_of(type) + 3) / 4 * 4;
  expect(total_bytes >= implied && total_bytes % 4 == 0,
         "TotalTensorSizeInBytes must be a multiple of 4, and at least the size that is implied");
  expect(total_bytes / size_of(type) <= UINT32_MAX, "a tensor has more than 2^32 - 1 elements");
  expect(alignment == 0 || (std::has_single_bit(alignment) && alignment >= size_of(type)),
         "GuaranteedBaseOffsetAlignment must be a power of two, and at least an element's size");
}

Numbers View::load(const std::byte* memory) const {
  Numbers numbers;
  if (!*this) return numbers;
  numbers.reserve(count_of(sizes));
  const size_t size = size_of(type);
  for_each_index(sizes, [&](const Sizes& index) {
    numbers.push_back(decode(type, memory + offset_of(index, strides) * size));
  });
  return numbers;
}

void View::store(const Numbers& numbers, std::byte* memory) const {
  expect(std::ssize(numbers) == count_of(sizes),
         "the interpreter has made the wrong number of elements");
  std::memset(memory, 0xFF, total_bytes);
  const size_t size = size_of(type);
  auto next = numbers.begin();
  for_each_index(sizes, [&](const Sizes& index) {
    const uint64_t bits = encode(type, *next++);
    std::memcpy(memory + offset_of(index, strides) * size, &bits, size);
  });
}

Number number_in(const Scalar& scalar, DataType type) {
  return decode(type, reinterpret_cast<const std::byte*>(&scalar));
}

}  // namespace onward::dml::interpreter
