#include "base/numbers/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/numbers/visit.h"

namespace onward {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum class Specials : uint8_t {
  kIeee,            ///< The top exponent holds infinity and NaN.
  kNanAtTop,        ///< There is no infinity, and all ones is NaN.
  kNanAtMinusZero,  ///< There is no infinity or negative zero.
  kNone,
};

struct Format {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  uint32_t infinity() const { return ((1U << exponent_bits) - 1) << mantissa_bits; }
  uint32_t largest() const {
    if (specials == Specials::kIeee) return infinity() - 1;
    return sign_bit() - (specials == Specials::kNanAtTop ? 2 : 1);
  }
  uint32_t nan(uint32_t sign) const {
    if (specials == Specials::kIeee) return sign | infinity() | 1U << (mantissa_bits - 1);
    if (specials == Specials::kNanAtTop) return sign | (sign_bit() - 1);
    // This is what ml_dtypes does.
    return specials == Specials::kNone ? sign ^ sign_bit() : sign_bit();
  }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return {5, 10, 15, Specials::kIeee};
    case DType::kBFloat16:
      return {8, 7, 127, Specials::kIeee};
    case DType::kFloat8E5M2:
      return {5, 2, 15, Specials::kIeee};
    case DType::kFloat8E4M3FN:
      return {4, 3, 7, Specials::kNanAtTop};
    case DType::kFloat8E4M3FNUZ:
      return {4, 3, 8, Specials::kNanAtMinusZero};
    case DType::kFloat8E5M2FNUZ:
      return {5, 2, 16, Specials::kNanAtMinusZero};
    case DType::kFloat6E2M3:
      return {2, 3, 1, Specials::kNone};
    case DType::kFloat6E3M2:
      return {3, 2, 3, Specials::kNone};
    case DType::kFloat4E2M1:
      return {2, 1, 1, Specials::kNone};
    default:
      unsupported_dtype(dtype);
  }
}

double two_to_the(int power) {
  return std::bit_cast<double>(static_cast<uint64_t>(power + 1023) << 52);
}

inline uint32_t encode_in(const Format& format, double value, bool saturate) {
  const uint32_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return format.nan(sign);

  uint32_t magnitude = format.largest() + 1;
  if (std::abs(value) < 0x1p128) {
    // A significand that rounds up to the next power of two carries into the exponent field.
    const auto own_exponent =
        static_cast<int>(std::bit_cast<uint64_t>(std::abs(value)) >> 52) - 1023;
    const int exponent = std::max(own_exponent, 1 - format.bias);
    // The last place of this sum is one step, so its low bits count the steps, rounded to even.
    const double sum = std::abs(value) + two_to_the(exponent - format.mantissa_bits + 52);
    magnitude = (static_cast<uint32_t>(exponent + format.bias - 1) << format.mantissa_bits) +
                static_cast<uint32_t>(std::bit_cast<uint64_t>(sum));
  }
  if (magnitude > format.largest()) {
    if (saturate || format.specials == Specials::kNone) return sign | format.largest();
    return format.specials == Specials::kIeee ? sign | format.infinity() : format.nan(sign);
  }
  return magnitude == 0 && format.specials == Specials::kNanAtMinusZero ? 0 : sign | magnitude;
}

constexpr int kPowerBias = 127;
constexpr uint32_t kPowerNan = 0xFF;

}  // namespace

double decode_small_float(DType dtype, uint32_t bits) {
  if (dtype == DType::kFloat8E8M0) {
    return bits == kPowerNan ? kNan : std::ldexp(1.0, static_cast<int>(bits) - kPowerBias);
  }
  const Format format = format_of(dtype);
  if (format.specials == Specials::kNanAtMinusZero && bits == format.sign_bit()) return kNan;
  const double sign =
      1 - 2 * static_cast<int>(bits >> (format.exponent_bits + format.mantissa_bits) & 1);
  const uint32_t magnitude = bits & (format.sign_bit() - 1);
  if (magnitude > format.largest()) {
    const bool infinite = format.specials == Specials::kIeee && magnitude == format.infinity();
    return std::copysign(infinite ? HUGE_VAL : kNan, sign);
  }
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const uint32_t one = 1U << format.mantissa_bits;
  const uint32_t significand = (magnitude & (one - 1)) | (exponent > 0 ? one : 0);
  return sign * significand *
         two_to_the(std::max(exponent, 1) - format.bias - format.mantissa_bits);
}

uint32_t encode_small_float(DType dtype, double value, bool saturate) {
  if (dtype == DType::kFloat8E8M0) {
    return encode_power_of_two(value, saturate, PowerRounding::kNearest);
  }
  return encode_in(format_of(dtype), value, saturate);
}

void encode_float_bytes(DType dtype, std::span<const double> values, bool saturate,
                        uint8_t* bytes) {
  const Format format = format_of(dtype);
  for (const double value : values)
    *bytes++ = static_cast<uint8_t>(encode_in(format, value, saturate));
}

uint32_t encode_power_of_two(double value, bool saturate, PowerRounding rounding) {
  value = std::abs(value);
  if (std::isnan(value)) return kPowerNan;
  if (value < 0x1p-127) return saturate ? 0 : kPowerNan;
  if (value > 0x1p127) return saturate ? kPowerNan - 1 : kPowerNan;
  const int exponent = std::ilogb(value);
  const double significand = std::ldexp(value, -exponent);
  const bool up = rounding == PowerRounding::kUp
                      ? significand > 1
                      : rounding == PowerRounding::kNearest && significand >= 1.5;
  return static_cast<uint32_t>(exponent + kPowerBias + (up ? 1 : 0));
}

}  // namespace onward
