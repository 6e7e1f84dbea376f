#include "base/numbers/dtype.h"

#include <array>

#include "base/error.h"

namespace onward {
namespace {

using enum DTypeFamily;

constexpr std::array<DTypeInfo, kDTypeCount> kTypes = {{
    {"undefined", "undefined", kNone, 0},
    {"float32", "float", kFloat, 32},
    {"uint8", "uint8", kUnsigned, 8},
    {"int8", "int8", kSigned, 8},
    {"uint16", "uint16", kUnsigned, 16},
    {"int16", "int16", kSigned, 16},
    {"int32", "int32", kSigned, 32},
    {"int64", "int64", kSigned, 64},
    {"string", "string", kString, 8 * sizeof(std::string)},
    {"bool", "bool", kBool, 8},
    {"float16", "float16", kFloat, 16},
    {"float64", "double", kFloat, 64},
    {"uint32", "uint32", kUnsigned, 32},
    {"uint64", "uint64", kUnsigned, 64},
    {"complex64", "complex64", kComplex, 64},
    {"complex128", "complex128", kComplex, 128},
    {"bfloat16", "bfloat16", kFloat, 16},
    {"float8_e4m3fn", "float8e4m3fn", kFloat, 8},
    {"float8_e4m3fnuz", "float8e4m3fnuz", kFloat, 8},
    {"float8_e5m2", "float8e5m2", kFloat, 8},
    {"float8_e5m2fnuz", "float8e5m2fnuz", kFloat, 8},
    {"uint4", "uint4", kUnsigned, 4},
    {"int4", "int4", kSigned, 4},
    {"float4_e2m1fn", "float4e2m1", kFloat, 4},
    {"float8_e8m0fnu", "float8e8m0", kFloat, 8},
    {"uint2", "uint2", kUnsigned, 2},
    {"int2", "int2", kSigned, 2},
    {"float6_e2m3fn", "float6e2m3", kFloat, 6},
    {"float6_e3m2fn", "float6e3m2", kFloat, 6},
}};

}  // namespace

const DTypeInfo& info(DType dtype) { return kTypes[static_cast<size_t>(dtype)]; }

std::string_view to_string(DType dtype) { return info(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 1; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType dtype_from_onnx(int64_t number) {
  if (number <= 0) fail(ErrorCode::kInvalidGraph, "{} is not an element type", number);
  if (number >= kDTypeCount) {
    fail(ErrorCode::kNotImplemented, "element type {} is unknown to this version of Onward",
         number);
  }
  return static_cast<DType>(number);
}

size_t size_of(DType dtype) { return static_cast<size_t>(info(dtype).bits + 7) / 8; }

bool is_native_number(DType dtype) {
  return info(dtype).bits >= (is_float(dtype) ? 32 : 8) && (is_float(dtype) || is_integer(dtype));
}

}  // namespace onward
