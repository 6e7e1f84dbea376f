// The floating-point formats narrower than float32.
#pragma once

#include <cstdint>
#include <span>

#include "base/numbers/dtype.h"

namespace onward {

double decode_small_float(DType dtype, uint32_t bits);

/// Rounds to the nearest value, ties to even. A value out of range becomes the largest finite one
/// if `saturate` is set or the format has nothing better, and otherwise infinity or NaN.
uint32_t encode_small_float(DType dtype, double value, bool saturate);
/// Encodes many numbers in a type of one byte, other than float8e8m0.
void encode_float_bytes(DType dtype, std::span<const double> values, bool saturate, uint8_t* bytes);

/// Says how float8_e8m0, which holds only powers of two, is rounded.
enum class PowerRounding : uint8_t { kUp, kDown, kNearest };
uint32_t encode_power_of_two(double value, bool saturate, PowerRounding rounding);

}  // namespace onward
