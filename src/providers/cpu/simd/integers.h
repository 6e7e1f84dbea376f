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

/// A Coder applies a ByteCoding to vectors. It counts in *steps*: a number over the scale, which is
/// its code's distance from the zero point. Steps round to the nearest integer, ties to even, and a
/// NaN becomes the lowest code.
class Coder {
 public:
  ONWARD_INLINE explicit Coder(const ByteCoding& coding)
      : lowest_((coding.is_signed ? -128.0F : 0.0F) - coding.zero),
        sign_(coding.is_signed ? 128 : 0) {}

  /// Returns the steps of codes, as `load_bytes` gives them.
  ONWARD_INLINE Vec steps_of(IntVec bytes) const {
    // The XOR makes a code the float 2^23 plus its distance from the lowest code.
    return hn::BitCast(kTag, hn::Xor(bytes, splat_int(0x4B000000 | sign_))) -
           splat(0x1p23F - lowest_);
  }

  /// Rounds steps to what the codes can hold.
  ONWARD_INLINE Vec round(Vec steps) const { return plus_rounder(steps) - rounder(); }

  /// Stores the codes of the first `count` lanes.
  ONWARD_INLINE void put(Vec steps, uint8_t* codes, int64_t count) const {
    const IntVec above_lowest = hn::BitCast(kIntTag, plus_rounder(steps) - splat(lowest_));
    store_bytes(hn::And(above_lowest + splat_int(sign_), splat_int(255)), codes, count);
  }

  /// Stores the codes of a panel's width of steps. x86 narrows those together, and saturates as it
  /// does.
  ONWARD_INLINE void put(const Vec (&steps)[kPanelVectors], uint8_t* codes) const {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // The conversion gives the lowest integer for a NaN, and for what is too large.
    const auto capped = [&](int v) { return at_most(steps[v], splat(lowest_ + 255)).raw; };
    const auto lowest = static_cast<int16_t>(lowest_);
    const auto sign = static_cast<char>(sign_);
#endif
#if HWY_TARGET == HWY_AVX3
    const auto halves = [&](int v) {
      return _mm512_subs_epi16(_mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xFFFF, capped(v)),
                                                  _mm512_maskz_cvtps_epi32(0xFFFF, capped(v + 1))),
                               _mm512_set1_epi16(lowest));
    };
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i bytes =
        _mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packus_epi16(halves(0), halves(2)));
    _mm512_storeu_si512(codes, _mm512_xor_si512(bytes, _mm512_set1_epi8(sign)));
#elif HWY_TARGET == HWY_AVX2
    const __m256i halves = _mm256_subs_epi16(
        _mm256_packs_epi32(_mm256_cvtps_epi32(capped(0)), _mm256_cvtps_epi32(capped(1))),
        _mm256_set1_epi16(lowest));
    const __m128i bytes = _mm_shuffle_epi32(
        _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)),
        0xD8);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(codes), _mm_xor_si128(bytes, _mm_set1_epi8(sign)));
#else
    ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) put(steps[v], codes + v * kLanes, kLanes);
#endif
  }

 private:
  /// A sum with this has no bits below the point, so it is rounded. Its lowest bits are then the
  /// integer's.
  static ONWARD_INLINE Vec rounder() { return splat(0x1.8p23F); }

  ONWARD_INLINE Vec plus_rounder(Vec steps) const {
    return at_most(at_least(splat(lowest_), steps), splat(lowest_ + 255)) + rounder();
  }

  float lowest_;
  int32_t sign_;
};

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
