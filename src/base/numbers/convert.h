// Conversion between element types, with the meaning of ONNX's Cast.
#pragma once

#include <cmath>
#include <limits>

#include "base/numbers/dtype.h"
#include "base/numbers/small_float.h"

namespace onward {

/// Converts like `static_cast`, but is defined for every value. Floats out of an integer's range
/// wrap through int64, as they do in numpy, and NaN and those beyond int64 become its lowest value.
template <class To, class From>
To convert_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    if (std::is_same_v<To, uint64_t> && value >= 0 && value < From{0x1p64}) {
      return static_cast<To>(value);
    }
    const bool fits = std::abs(value) < From{0x1p63};
    return static_cast<To>(fits ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

struct ConvertOptions {
  bool saturate = true;  ///< Applies to the 8-bit floats alone.
  PowerRounding rounding = PowerRounding::kUp;
};

void convert(DType from, const void* source, DType to, void* target, int64_t count,
             ConvertOptions options = {});

/// Returns whether every value of `from` survives conversion to `to`.
bool is_lossless(DType from, DType to);

}  // namespace onward
