// Vectors of 32-bit integers, and moving them to and from bytes.
#pragma once

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

using IntTag = hn::Rebind<int32_t, Tag>;
using IntVec = hn::Vec<IntTag>;
constexpr IntTag kIntTag;
constexpr hn::Rebind<uint8_t, Tag> kByteTag;

ONWARD_INLINE IntVec splat_int(int32_t x) { return hn::Set(kIntTag, x); }
ONWARD_INLINE IntVec load(const int32_t* p) { return hn::LoadU(kIntTag, p); }
ONWARD_INLINE void store(IntVec v, int32_t* p) { hn::StoreU(v, kIntTag, p); }

/// Loads `count` unsigned bytes, one to a lane, and fills the other lanes with zeros. `count` is at
/// least 1.
ONWARD_INLINE IntVec load_bytes(const uint8_t* p, int64_t count) {
  if (count == kLanes) return hn::PromoteTo(kIntTag, hn::LoadU(kByteTag, p));
#if HWY_TARGET == HWY_AVX3
  return IntVec{
      _mm512_maskz_cvtepu8_epi32(0xFFFF, _mm_maskz_loadu_epi8(first_lanes(count).raw, p))};
#else
  uint8_t lanes[kLanes] = {};
  __builtin_memcpy(lanes, p, count);
  return hn::PromoteTo(kIntTag, hn::LoadU(kByteTag, lanes));
#endif
}

/// Stores the first `count` lanes, each of which is from 0 to 255.
ONWARD_INLINE void store_bytes(IntVec v, uint8_t* p, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  // This is one instruction, where Highway takes four.
  _mm_mask_storeu_epi8(p, first_lanes(count).raw, _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw));
#else
  if (count == kLanes) return hn::StoreU(hn::DemoteTo(kByteTag, v), kByteTag, p);
  uint8_t lanes[kLanes];
  hn::StoreU(hn::DemoteTo(kByteTag, v), kByteTag, lanes);
  __builtin_memcpy(p, lanes, count);
#endif
}

/// Stores two whole vectors likewise, which can share their packing.
ONWARD_INLINE void store_byte_pair(IntVec first, IntVec second, uint8_t* p) {
#if HWY_TARGET == HWY_AVX2
  const __m256i halves = _mm256_packus_epi32(first.raw, second.raw);
  const __m128i bytes =
      _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm_shuffle_epi32(bytes, 0xD8));
#else
  store_bytes(first, p, kLanes);
  store_bytes(second, p + kLanes, kLanes);
#endif
}

/// A Coder applies a ByteCoding to vectors. It multiplies by the reciprocal of the scale, as
/// onnxruntime's fused kernels do, so a number within a rounding error of a tie may get the other
/// code.
class Coder {
 public:
  ONWARD_INLINE explicit Coder(const ByteCoding& coding)
      : scale_(splat(coding.scale)),
        inverse_(splat(coding ? 1 / coding.scale : 0)),
        lowest_(splat((coding.is_signed ? -128.0F : 0.0F) - coding.zero)),
        highest_(lowest_ + splat(255)),
        zero_(splat_int(static_cast<int32_t>(coding.zero))),
        to_float_(splat_int(0x4B000000 | (coding.is_signed ? 128 : 0))),
        float_zero_(splat(0x1p23F) - lowest_) {}

  /// Quantizes to bytes.
  ONWARD_INLINE IntVec encode(Vec x) const { return code_of(x * inverse_); }
  /// Gives the very code that QuantizeLinear does.
  ONWARD_INLINE IntVec encode_by_division(Vec x) const { return code_of(x / scale_); }
  ONWARD_INLINE Vec decode(IntVec bytes) const {
    return (hn::BitCast(kTag, hn::Xor(bytes, to_float_)) - float_zero_) * scale_;
  }
  /// Quantizes and then dequantizes.
  ONWARD_INLINE Vec round(Vec x) const { return (steps(x * inverse_) - rounder()) * scale_; }

 private:
  /// A sum with this has no bits below the point, so it is rounded to the nearest integer, ties to
  /// even. Its lowest bits are then that integer's.
  static ONWARD_INLINE Vec rounder() { return splat(0x1.8p23F); }

  /// Returns the distance from the zero point in codes, plus the rounder. A NaN becomes the lowest
  /// code.
  ONWARD_INLINE Vec steps(Vec quotient) const {
    return at_most(at_least(lowest_, quotient), highest_) + rounder();
  }

  ONWARD_INLINE IntVec code_of(Vec quotient) const {
    return hn::And(hn::BitCast(kIntTag, steps(quotient)) + zero_, splat_int(255));
  }

  Vec scale_;
  Vec inverse_;
  Vec lowest_;
  Vec highest_;
  IntVec zero_;
  /// XOR with this makes a code the float 2^23 plus its distance from the lowest code.
  IntVec to_float_;
  Vec float_zero_;
};

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
