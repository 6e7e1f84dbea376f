#include "providers/cpu/compute/elementwise/conversion.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers/visit.h"
#include "providers/cpu/compute/elementwise/wide_loops.h"

namespace onward::cpu {
namespace {

/// Converts by way of int32, which has a vector instruction. Returns false if a number does not
/// fit.
template <class To>
bool truncate_floats(const simd::Kernels& simd, const float* x, To* y, int64_t count) {
  return run_wide(simd, [=] {
    int misfits = 0;
    for (int64_t i = 0; i < count; ++i) {
      const bool fits = std::abs(x[i]) < 0x1p31F;
      misfits |= fits ? 0 : 1;
      y[i] = static_cast<To>(static_cast<int32_t>(fits ? x[i] : 0));
    }
    return misfits == 0;
  });
}

/// Does the reverse, from int64.
bool float_integers(const simd::Kernels& simd, const int64_t* x, float* y, int64_t count) {
  return run_wide(simd, [=] {
    uint64_t high_bits = 0;
    for (int64_t i = 0; i < count; ++i) {
      high_bits |= static_cast<uint64_t>(x[i]) + 0x80000000;
      y[i] = static_cast<float>(static_cast<int32_t>(x[i]));
    }
    return high_bits >> 32 == 0;
  });
}

void widen_bfloats(const simd::Kernels& simd, const uint16_t* x, float* y, int64_t count) {
  run_wide(simd, [=] {
    for (int64_t i = 0; i < count; ++i) y[i] = std::bit_cast<float>(uint32_t{x[i]} << 16);
  });
}

template <class From, class To>
void convert_mask(const simd::Kernels& simd, const void* x, void* y, int64_t count) {
  run_wide(simd, [=] {
    for (int64_t i = 0; i < count; ++i)
      static_cast<To*>(y)[i] = static_cast<const From*>(x)[i] != 0 ? 1 : 0;
  });
}

}  // namespace

void convert(const simd::Kernels& simd, DType from, const void* source, DType to, void* target,
             int64_t count, ConvertOptions options) {
  using enum DType;
  const DType other = from == kFloat16 ? to : from;
  if (from == kFloat16 && to == kFloat32 && simd.widen_halves != nullptr)
    return simd.widen_halves(static_cast<const uint16_t*>(source), static_cast<float*>(target),
                             count);
  if (from == kFloat32 && to == kFloat16 && simd.narrow_to_halves != nullptr)
    return simd.narrow_to_halves(static_cast<const float*>(source), static_cast<uint16_t*>(target),
                                 count);
  if (from == kBFloat16 && to == kFloat32)
    return widen_bfloats(simd, static_cast<const uint16_t*>(source), static_cast<float*>(target),
                         count);
  if ((from == kFloat16 || to == kFloat16) &&
      (other == kBool || (is_integer(other) && is_native_number(other)))) {
    // float32 holds every float16, and every integer that is finite as one.
    std::array<float, 1024> floats;
    for (int64_t i = 0; i < count; i += std::ssize(floats)) {
      const int64_t n = std::min<int64_t>(std::ssize(floats), count - i);
      convert(simd, from, static_cast<const std::byte*>(source) + i * size_of(from), kFloat32,
              floats.data(), n);
      convert(simd, kFloat32, floats.data(), to, static_cast<std::byte*>(target) + i * size_of(to),
              n);
    }
    return;
  }
  if ((from == kBool || from == kUInt8) && to == kFloat32) {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    return simd.dequantize({&kOne, &kZero, 0, 8, false}, static_cast<const uint8_t*>(source),
                           static_cast<float*>(target), count);
  }
  // Masks change between these two types.
  if (from == kInt64 && to == kBool)
    return convert_mask<int64_t, uint8_t>(simd, source, target, count);
  if (from == kBool && to == kInt64)
    return convert_mask<uint8_t, int64_t>(simd, source, target, count);
  if (from == kInt64 && to == kFloat32 &&
      float_integers(simd, static_cast<const int64_t*>(source), static_cast<float*>(target), count))
    return;
  const bool is_done = from == kFloat32 && (to == kInt32 || to == kInt64 || to == kUInt8) &&
                       visit_types<int32_t, int64_t, uint8_t>(to, [&]<class T>() {
                         return truncate_floats(simd, static_cast<const float*>(source),
                                                static_cast<T*>(target), count);
                       });
  if (!is_done) convert(from, source, to, target, count, options);
}

}  // namespace onward::cpu
