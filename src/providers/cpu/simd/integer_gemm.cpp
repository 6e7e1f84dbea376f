// Products of any 8-bit codes. Instruction sets with a dot product of bytes compile this file
// again.

#include "providers/cpu/simd/integer_tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr int kExactWordCodes = 4;
#else
/// The codes are widened to 16 bits, since x86's older product of bytes saturates.
constexpr int kExactWordCodes = 2;
#endif

ONWARD_INLINE IntVec add_code_products(IntVec sums, IntVec a, IntVec b) {
#if defined(__AVX512VNNI__)
  // Around the intrinsic, GCC 12 keeps each sum twice, as vectors of two types, and spills them.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#elif defined(__AVXVNNI__)
  return IntVec{_mm256_dpbusd_avx_epi32(sums.raw, a.raw, b.raw)};
#elif defined(__ARM_FEATURE_DOTPROD)
  return IntVec(vdotq_s32(sums.raw, vreinterpretq_s8_s32(a.raw), vreinterpretq_s8_s32(b.raw)));
#elif HWY_TARGET == HWY_AVX3
  return sums + IntVec{_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return sums + IntVec{_mm256_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_SSE4
  return sums + IntVec{_mm_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_NEON
  const int16x8_t x = vreinterpretq_s16_s32(a.raw);
  const int16x8_t y = vreinterpretq_s16_s32(b.raw);
  return sums +
         IntVec(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
  const auto high = [](IntVec word) { return hn::ShiftRight<16>(word); };
  const auto low = [&](IntVec word) { return high(hn::ShiftLeft<16>(word)); };
  return sums + low(a) * low(b) + high(a) * high(b);
#endif
}

struct ExactCodes {
  static constexpr int kWordCodes = kExactWordCodes;
  /// Where the product and the sum are two instructions, 16 registers have no room for a sixth row.
  static constexpr int kTileRows = kHas32Registers || kWordCodes == 4 ? 6 : 5;

  static ONWARD_INLINE IntVec add_products(IntVec sums, Vec a, Vec b) {
    return add_code_products(sums, hn::BitCast(kIntTag, a), hn::BitCast(kIntTag, b));
  }

  template <int kRows, int kVectors>
  static ONWARD_INLINE void multiply(const IntegerPanel& p, int64_t row, Prefetcher& prefetcher,
                                     IntVec (&sums)[kRows][kVectors]) {
#if defined(__ARM_FEATURE_MATMUL_INT8)
    if constexpr (kRows > 1) {
      if (p.depth % 2 == 0) return multiply_by_matrices(p, row, prefetcher, sums);
    }
#endif
    accumulate<ExactCodes>(p, row, prefetcher, sums);
  }

#if defined(__ARM_FEATURE_MATMUL_INT8)
  /// SMMLA multiplies two words of each of two rows by two words of each of two columns. An odd
  /// last row is paired with itself.
  template <int kRows, int kVectors>
  static ONWARD_INLINE void multiply_by_matrices(const IntegerPanel& p, int64_t row,
                                                 Prefetcher& prefetcher,
                                                 IntVec (&sums)[kRows][kVectors]) {
    constexpr int kPairs = (kRows + 1) / 2;
    const auto second = [](int pair) { return least(2 * pair + 1, kRows - 1); };
    // Each square has two rows by two columns. The same shuffle turns rows into squares, and back.
    const auto reshuffle = [](int32x4_t x, int32x4_t y, int half) {
      const int64x2_t a = vreinterpretq_s64_s32(x);
      const int64x2_t b = vreinterpretq_s64_s32(y);
      return vreinterpretq_s32_s64(half == 0 ? vzip1q_s64(a, b) : vzip2q_s64(a, b));
    };
    int32x4_t squares[kPairs][2 * kVectors];
    ONWARD_UNROLL for (int r = 0; r < kPairs; ++r) {
      ONWARD_UNROLL for (int v = 0; v < 2 * kVectors; ++v) squares[r][v] =
          reshuffle(sums[2 * r][v / 2].raw, sums[second(r)][v / 2].raw, v % 2);
    }
    walk_panel<kRows, kVectors, 2>(
        p, row, prefetcher, [&](const float* const* a, int64_t k, const float* b) {
          const auto words = [&](int64_t r) {
            return vld1_s8(reinterpret_cast<const int8_t*>(a[r] + k));
          };
          int8x16_t rows[kPairs];
          ONWARD_UNROLL for (int r = 0; r < kPairs; ++r) rows[r] =
              vcombine_s8(words(2 * r), words(second(r)));
          ONWARD_UNROLL for (int v = 0; v < 2 * kVectors; ++v) {
            const float32x4_t early = load(b + v / 2 * kLanes).raw;
            const float32x4_t late = load(b + (kVectors + v / 2) * kLanes).raw;
            const int8x16_t columns = vreinterpretq_s8_f32(v % 2 == 0 ? vzip1q_f32(early, late)
                                                                      : vzip2q_f32(early, late));
            ONWARD_UNROLL for (int r = 0; r < kPairs; ++r) squares[r][v] =
                vmmlaq_s32(squares[r][v], rows[r], columns);
          }
        });
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
          IntVec(reshuffle(squares[r / 2][2 * v], squares[r / 2][2 * v + 1], r % 2));
    }
  }
#endif
};

}  // namespace

void add_integer_gemm(Kernels& table) {
  table.codes = integer_kernels<ExactCodes>();
  table.paired_codes = {};  // They are added after this, unless the CPU has something better.
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
