// From a run-time element type to a compile-time one. Each visitor calls `f.operator()<T>()`.
// Use the narrowest that will do: every type costs build time.
#pragma once

#include <array>
#include <string>

#include "base/error.h"
#include "base/numbers/dtype.h"

namespace onward {

[[noreturn]] inline void unsupported_dtype(DType dtype) {
  fail(ErrorCode::kNotImplemented, "element type {} is not supported here", dtype);
}

template <class First, class... Rest, class F>
decltype(auto) visit_types(DType dtype, const F& f) {
  if (dtype == dtype_of<First>()) return f.template operator()<First>();
  if constexpr (sizeof...(Rest) > 0) {
    return visit_types<Rest...>(dtype, f);
  } else {
    unsupported_dtype(dtype);
  }
}

template <class F>
decltype(auto) visit_float(DType dtype, const F& f) {
  return visit_types<float, double>(dtype, f);
}

template <class F>
decltype(auto) visit_integer(DType dtype, const F& f) {
  return visit_types<int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(
      dtype, f);
}

template <class F>
decltype(auto) visit_number(DType dtype, const F& f) {
  return is_float(dtype) ? visit_float(dtype, f) : visit_integer(dtype, f);
}

template <class F>
decltype(auto) visit_number_or_bool(DType dtype, const F& f) {
  return dtype == DType::kBool ? f.template operator()<bool>() : visit_number(dtype, f);
}

/// Visits any copyable type of the right size, which is enough for code that only moves elements.
template <class F>
decltype(auto) visit_storage(DType dtype, const F& f) {
  if (dtype == DType::kString) return f.template operator()<std::string>();
  switch (size_of(dtype)) {
    case 1:
      return f.template operator()<uint8_t>();
    case 2:
      return f.template operator()<uint16_t>();
    case 4:
      return f.template operator()<uint32_t>();
    case 8:
      return f.template operator()<uint64_t>();
    case 16:
      return f.template operator()<std::array<uint64_t, 2>>();
    default:
      unsupported_dtype(dtype);
  }
}

}  // namespace onward
