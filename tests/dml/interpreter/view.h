// A tensor's description, checked, and its elements as numbers.
#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <vector>

#include "providers/dml/device/api.h"

namespace onward::dml::interpreter {

/// A Refusal is what DirectML's debug layer would report.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void expect(bool condition, const char* rule) {
  if (!condition) throw Refusal(rule);
}

/// It holds every 64-bit integer.
using Number = long double;
using Numbers = std::vector<Number>;
using Sizes = std::vector<int64_t>;

constexpr unsigned bit(DataType type) { return 1U << static_cast<int>(type); }
constexpr unsigned kFloats = bit(DataType::kFloat32) | bit(DataType::kFloat16);
constexpr unsigned kWords = bit(DataType::kInt32) | bit(DataType::kUInt32);
constexpr unsigned kWide = bit(DataType::kInt64) | bit(DataType::kUInt64);
constexpr unsigned kUnsigned =
    bit(DataType::kUInt8) | bit(DataType::kUInt16) | bit(DataType::kUInt32);
constexpr unsigned kUpTo32 =
    kFloats | kWords | kUnsigned | bit(DataType::kInt8) | bit(DataType::kInt16);

int64_t count_of(const Sizes& sizes);
Sizes packed_strides(const Sizes& sizes);
template <class T>
Sizes array(const T* numbers, size_t count) {
  expect(numbers != nullptr, "an array is null");
  return {numbers, numbers + count};
}

/// Calls `visit(index)` for each, in packed order.
template <class Visit>
void for_each_index(const Sizes& sizes, const Visit& visit) {
  Sizes index(sizes.size());
  for (int64_t left = count_of(sizes); left > 0; --left) {
    visit(index);
    for (size_t axis = sizes.size(); axis-- > 0 && ++index[axis] == sizes[axis];) index[axis] = 0;
  }
}

inline int64_t offset_of(const Sizes& index, const Sizes& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

struct View {
  View() = default;
  /// Throws Refusal.
  explicit View(const TensorDesc& tensor);

  explicit operator bool() const { return type != DataType::kUnknown; }
  size_t rank() const { return sizes.size(); }
  Numbers load(const std::byte* memory) const;
  /// It spoils the rest of `total_bytes`, as DirectML may.
  void store(const Numbers& numbers, std::byte* memory) const;

  DataType type = DataType::kUnknown;
  Sizes sizes;
  Sizes strides;
  uint64_t total_bytes = 0;
  uint32_t alignment = 0;
  bool is_owned = false;
};

Number number_in(const Scalar& scalar, DataType type);

}  // namespace onward::dml::interpreter
