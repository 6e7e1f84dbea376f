// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace onward {

/// The types are numbered as in ONNX. In memory a type narrower than a byte takes a whole one, in
/// its low bits, as in ml_dtypes; only files hold such types packed.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};
constexpr int kDTypeCount = 29;

enum class DTypeFamily : uint8_t { kNone, kBool, kSigned, kUnsigned, kFloat, kComplex, kString };

struct DTypeInfo {
  std::string_view name;  ///< This is its name in numpy and ml_dtypes, such as "float32".
  /// This is its name in ONNX, such as the "float" of "tensor(float)".
  std::string_view onnx_name;
  DTypeFamily family;
  int bits;
};

const DTypeInfo& info(DType dtype);
std::string_view to_string(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
/// Throws kNotImplemented if ONNX's `number` names no type that we know.
DType dtype_from_onnx(int64_t number);

/// Returns how many bytes one element takes in memory.
size_t size_of(DType dtype);

inline bool is_float(DType dtype) { return info(dtype).family == DTypeFamily::kFloat; }
inline bool is_signed_integer(DType dtype) { return info(dtype).family == DTypeFamily::kSigned; }
inline bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || info(dtype).family == DTypeFamily::kUnsigned;
}
/// Returns whether C++ has an arithmetic type for it, bool aside.
bool is_native_number(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return DType::kString;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  } else {
    static_assert(std::is_integral_v<T>);
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? DType::kInt8 : DType::kUInt8;
    if (sizeof(T) == 2) return kSigned ? DType::kInt16 : DType::kUInt16;
    if (sizeof(T) == 4) return kSigned ? DType::kInt32 : DType::kUInt32;
    return kSigned ? DType::kInt64 : DType::kUInt64;
  }
}

}  // namespace onward
