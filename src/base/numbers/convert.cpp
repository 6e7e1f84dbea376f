#include "base/numbers/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <vector>

#include "base/numbers/visit.h"

namespace onward {
namespace {

bool is_native(DType dtype) { return dtype == DType::kBool || is_native_number(dtype); }

void convert_native(DType from, const void* source, DType to, void* target, int64_t count) {
  visit_number_or_bool(from, [&]<class From>() {
    visit_number_or_bool(to, [&]<class To>() {
      const auto* in = static_cast<const From*>(source);
      std::transform(in, in + count, static_cast<To*>(target), convert_number<To, From>);
    });
  });
}

template <class T>
T parse(std::string_view string, DType to) {
  std::string_view digits = string;
  while (!digits.empty() && (digits.front() == ' ' || digits.front() == '+')) {
    digits.remove_prefix(1);
  }
  while (!digits.empty() && digits.back() == ' ') digits.remove_suffix(1);
  T value{};
  const char* last = digits.data() + digits.size();
  const auto [end, status] = std::from_chars(digits.data(), last, value);
  if (status == std::errc() && end == last) return value;
  if constexpr (std::is_integral_v<T>) return convert_number<T>(parse<double>(string, to));
  fail(ErrorCode::kInvalidArgument, "cannot convert the string '{}' to {}", string, to);
}

template <class T>
std::string print(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
    return text("{}", value);
  } else {
    return std::to_string(value);
  }
}

/// Reads a type that C++ lacks. Every one of them fits in a double.
double read_narrow(DType dtype, const void* source, int64_t i) {
  const int bits = info(dtype).bits;
  const uint32_t raw = bits == 16 ? static_cast<const uint16_t*>(source)[i]
                                  : static_cast<const uint8_t*>(source)[i] & ((1U << bits) - 1);
  if (is_float(dtype)) return decode_small_float(dtype, raw);
  const bool negative = is_signed_integer(dtype) && raw >> (bits - 1) != 0;
  return static_cast<int>(raw) - (negative ? 1 << bits : 0);
}

void write_narrow(DType dtype, void* target, int64_t i, double value, ConvertOptions options) {
  const int bits = info(dtype).bits;
  uint32_t raw = 0;
  if (dtype == DType::kFloat8E8M0) {
    raw = encode_power_of_two(value, options.saturate, options.rounding);
  } else if (is_float(dtype)) {
    raw = encode_small_float(dtype, value, bits == 8 && options.saturate);
  } else {
    raw = convert_number<uint32_t>(value) & ((1U << bits) - 1);
  }
  if (bits == 16) {
    static_cast<uint16_t*>(target)[i] = static_cast<uint16_t>(raw);
  } else {
    static_cast<uint8_t*>(target)[i] = static_cast<uint8_t>(raw);
  }
}

// The 16-bit floats hold whole models' weights, so they get loops that the compiler can vectorise.

float widen_half(uint16_t half) {
  const uint32_t magnitude = static_cast<uint32_t>(half & 0x7FFF) << 13;
  const float subnormal = std::bit_cast<float>(magnitude + (113U << 23)) - 0x1p-14F;
  const uint32_t normal = magnitude + (magnitude >= 0x7C00U << 13 ? 224U << 23 : 112U << 23);
  const uint32_t bits = magnitude < 1U << 23 ? std::bit_cast<uint32_t>(subnormal) : normal;
  return std::bit_cast<float>(bits | static_cast<uint32_t>(half & 0x8000) << 16);
}

uint16_t narrow_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  // Adding a half rounds away what a subnormal result cannot hold.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::abs(value) + 0.5F) - (126U << 23);
  const uint32_t normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const uint32_t finite = magnitude < 113U << 23 ? subnormal : std::min(normal, 0x7C00U);
  return static_cast<uint16_t>((magnitude > 0x7F800000 ? 0x7E00 : finite) | (bits >> 16 & 0x8000));
}

float widen_bfloat(uint16_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

uint16_t narrow_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = std::isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
  return static_cast<uint16_t>(rounded >> 16);
}

template <class From, class To, To (*kConvert)(From)>
void convert_each(const void* source, void* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<To*>(target)[i] = kConvert(static_cast<const From*>(source)[i]);
  }
}

/// Returns the fast routine for converting between float32 and a 16-bit float, or null for other
/// types.
auto half_conversion(DType from, DType to) -> void (*)(const void*, void*, int64_t) {
  using enum DType;
  if (from == kFloat16 && to == kFloat32) return convert_each<uint16_t, float, widen_half>;
  if (from == kBFloat16 && to == kFloat32) return convert_each<uint16_t, float, widen_bfloat>;
  if (from == kFloat32 && to == kFloat16) return convert_each<float, uint16_t, narrow_to_half>;
  if (from == kFloat32 && to == kBFloat16) return convert_each<float, uint16_t, narrow_to_bfloat>;
  return nullptr;
}

void convert_through_double(DType from, const void* source, DType to, void* target, int64_t count,
                            ConvertOptions options) {
  constexpr int64_t kChunk = 256;
  std::array<double, kChunk> wide{};
  // A long run of narrow numbers is read through a table of all that a byte can hold.
  std::vector<double> table(size_of(from) == 1 && !is_native(from) && count > 2 * kChunk ? 256 : 0);
  for (size_t i = 0; i < table.size(); ++i) {
    const auto byte = static_cast<uint8_t>(i);
    table[i] = read_narrow(from, &byte, 0);
  }
  for (int64_t start = 0; start < count; start += kChunk) {
    const int64_t n = std::min(kChunk, count - start);
    const void* in = static_cast<const std::byte*>(source) + start * size_of(from);
    void* out = static_cast<std::byte*>(target) + start * size_of(to);
    if (is_native(from) || from == DType::kString) {
      convert(from, in, DType::kFloat64, wide.data(), n);
    } else if (!table.empty()) {
      for (int64_t i = 0; i < n; ++i) wide[i] = table[static_cast<const uint8_t*>(in)[i]];
    } else {
      for (int64_t i = 0; i < n; ++i) wide[i] = read_narrow(from, in, i);
    }
    // ONNX leaves open what a float beyond an integer's range becomes. For these it is 0, as in
    // ml_dtypes.
    if (is_float(from) && is_integer(to) && !is_native(to)) {
      const double span = 1 << info(to).bits;
      const double lowest = is_signed_integer(to) ? -span / 2 : 0;
      std::ranges::replace_if(
          wide, [&](double x) { return !(x > lowest - 1 && x < lowest + span); }, 0);
    }
    if (is_native(to) || to == DType::kString) {
      convert(DType::kFloat64, wide.data(), to, out, n);
    } else if (is_float(to) && size_of(to) == 1 && to != DType::kFloat8E8M0) {
      encode_float_bytes(to, std::span(wide).first(n), info(to).bits == 8 && options.saturate,
                         static_cast<uint8_t*>(out));
    } else {
      for (int64_t i = 0; i < n; ++i) write_narrow(to, out, i, wide[i], options);
    }
  }
}

/// Returns the binary digits of precision and, for floats, the exponent's range in bits.
std::pair<int, int> precision_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return {53, 11};
    case DType::kFloat32:
      return {24, 8};
    case DType::kFloat16:
      return {11, 5};
    case DType::kBFloat16:
      return {8, 8};
    default:
      return {info(dtype).bits - (is_signed_integer(dtype) ? 1 : 0), 0};
  }
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, int64_t count,
             ConvertOptions options) {
  if (count == 0) return;
  if (from == DType::kString && to == DType::kString) {
    std::copy_n(static_cast<const std::string*>(source), count, static_cast<std::string*>(target));
  } else if (from == to) {
    std::memmove(target, source, count * size_of(to));
  } else if (info(from).family == DTypeFamily::kComplex ||
             info(to).family == DTypeFamily::kComplex) {
    fail(ErrorCode::kNotImplemented, "ONNX defines no conversion from {} to {}", from, to);
  } else if (const auto loop = half_conversion(from, to)) {
    loop(source, target, count);
  } else if (is_native(from) && is_native(to)) {
    convert_native(from, source, to, target, count);
  } else if (from == DType::kString && is_native_number(to)) {
    visit_number(to, [&]<class T>() {
      const auto* in = static_cast<const std::string*>(source);
      for (int64_t i = 0; i < count; ++i) static_cast<T*>(target)[i] = parse<T>(in[i], to);
    });
  } else if (to == DType::kString && is_native_number(from)) {
    visit_number(from, [&]<class T>() {
      const auto* in = static_cast<const T*>(source);
      std::transform(in, in + count, static_cast<std::string*>(target), print<T>);
    });
  } else {
    convert_through_double(from, source, to, target, count, options);
  }
}

bool is_lossless(DType from, DType to) {
  if (from == to) return true;
  const bool wide_float = is_float(to) && info(to).bits >= 16;
  if (!wide_float && !(is_integer(to) && is_native_number(to))) return false;
  if (from == DType::kBool) return true;
  const auto [from_digits, from_range] = precision_of(from);
  const auto [to_digits, to_range] = precision_of(to);
  if (is_float(from)) {
    if (info(from).bits < 16) return wide_float && info(to).bits >= 32;
    return wide_float && from_digits <= to_digits && from_range <= to_range;
  }
  if (!is_integer(from)) return false;
  const bool keeps_sign = wide_float || is_signed_integer(to) || !is_signed_integer(from);
  return keeps_sign && from_digits <= to_digits;
}

}  // namespace onward
