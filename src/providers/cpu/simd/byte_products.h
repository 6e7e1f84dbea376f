// Sums of products of bytes, four to a lane: codes of weights by signed numbers from -127 to 127.
#pragma once

#include "providers/cpu/simd/integers.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
constexpr hn::Repartition<int16_t, IntTag> kHalves = {};
using Halves = hn::Vec<hn::Repartition<int16_t, IntTag> >;

// `pair_products` multiplies unsigned by signed bytes, and adds each two neighbours into 16 bits,
// which saturate. `add_pairs` adds each two of those into 32 bits.
#if HWY_TARGET == HWY_AVX3
ONWARD_INLINE Halves pair_products(auto u, auto s) { return {_mm512_maddubs_epi16(u.raw, s.raw)}; }
ONWARD_INLINE IntVec add_pairs(Halves x) {
  return {_mm512_madd_epi16(x.raw, _mm512_set1_epi16(1))};
}
#elif HWY_TARGET == HWY_AVX2
ONWARD_INLINE Halves pair_products(auto u, auto s) { return {_mm256_maddubs_epi16(u.raw, s.raw)}; }
ONWARD_INLINE IntVec add_pairs(Halves x) {
  return {_mm256_madd_epi16(x.raw, _mm256_set1_epi16(1))};
}
#else
ONWARD_INLINE Halves pair_products(auto u, auto s) { return {_mm_maddubs_epi16(u.raw, s.raw)}; }
ONWARD_INLINE IntVec add_pairs(Halves x) { return {_mm_madd_epi16(x.raw, _mm_set1_epi16(1))}; }
#endif
#endif

/// `add` gathers up to eight products of vectors, starting from zeros, and `total` gives their sums
/// in 32 bits. A weight is a code of `kBits` bits, less `kShift`.
template <int kBits>
struct ByteProducts {
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
  static constexpr int kShift = 0;
#else
  static constexpr int kShift = kBits == 8 ? 128 : 0;
#endif

#if defined(__AVX512VNNI__)
  static ONWARD_INLINE IntVec add(IntVec sums, IntVec w, IntVec a) {
    return IntVec{_mm512_dpbusd_epi32(sums.raw, w.raw, a.raw)};
  }
  static ONWARD_INLINE IntVec total(IntVec sums) { return sums; }
#elif defined(__AVXVNNI__)
  static ONWARD_INLINE IntVec add(IntVec sums, IntVec w, IntVec a) {
    return IntVec{_mm256_dpbusd_avx_epi32(sums.raw, w.raw, a.raw)};
  }
  static ONWARD_INLINE IntVec total(IntVec sums) { return sums; }
#elif HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
  /// The instruction adds pairs of products in 16 bits, and eight such sums of short codes still
  /// fit. A whole byte fits once, if it hands its sign to the other factor.
  static ONWARD_INLINE IntVec add(IntVec sums, IntVec w, IntVec a) {
    if constexpr (kBits < 8) {
      return hn::BitCast(kIntTag, hn::BitCast(kHalves, sums) + pair_products(w, a));
    } else {
      const auto weights = hn::BitCast(kBytes, w);
      return sums + add_pairs(pair_products(hn::Abs(weights),
                                            with_signs(hn::BitCast(kBytes, a), weights)));
    }
  }
  static ONWARD_INLINE IntVec total(IntVec sums) {
    return kBits < 8 ? add_pairs(hn::BitCast(kHalves, sums)) : sums;
  }

 private:
  static constexpr hn::Repartition<int8_t, IntTag> kBytes = {};
  using Bytes = hn::Vec<hn::Repartition<int8_t, IntTag> >;

  /// Negates the numbers whose weights are negative. Those of weights of zero do not matter.
  static ONWARD_INLINE Bytes with_signs(Bytes numbers, Bytes weights) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_sign_epi8(numbers.raw, weights.raw)};
#else
    return hn::IfThenElse(hn::Lt(weights, hn::Zero(kBytes)), hn::Neg(numbers), numbers);
#endif
  }

#else
  static ONWARD_INLINE IntVec add(IntVec sums, IntVec w, IntVec a) {
#if defined(__ARM_FEATURE_DOTPROD)
    return IntVec(vdotq_s32(sums.raw, vreinterpretq_s8_s32(w.raw), vreinterpretq_s8_s32(a.raw)));
#elif HWY_TARGET == HWY_NEON
    const int8x16_t x = vreinterpretq_s8_s32(w.raw);
    const int8x16_t y = vreinterpretq_s8_s32(a.raw);
    return IntVec(vpadalq_s16(
        sums.raw, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y))));
#else
    const auto byte = [](IntVec word, int i) {
      return hn::ShiftRight<24>(hn::ShiftLeftSame(word, 8 * i));
    };
    ONWARD_UNROLL for (int i = 0; i < 4; ++i) sums = sums + byte(w, i) * byte(a, i);
    return sums;
#endif
  }
  static ONWARD_INLINE IntVec total(IntVec sums) { return sums; }
#endif
};

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
