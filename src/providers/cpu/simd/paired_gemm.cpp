// Products of 8-bit codes by x86's older instruction, which kernels.h describes at PairedKernels.

#include "providers/cpu/simd/byte_products.h"
#include "providers/cpu/simd/integer_tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
namespace {

template <int kSpan>
struct PairedCodes {
  static constexpr int kWordCodes = 4;
  static constexpr int kTileRows = kSpan == 1 || kHas32Registers ? 5 : 4;

  static ONWARD_INLINE Halves pairs_of(Vec a, Vec b) {
    return pair_products(hn::BitCast(kIntTag, a), hn::BitCast(kIntTag, b));
  }

  static ONWARD_INLINE IntVec add_products(IntVec sums, Vec a, Vec b) {
    return sums + add_pairs(pairs_of(a, b));
  }

  template <int kRows, int kVectors>
  static ONWARD_INLINE void multiply(const IntegerPanel& p, int64_t row, Prefetcher& prefetcher,
                                     IntVec (&sums)[kRows][kVectors]) {
    walk_panel<kRows, kVectors, kSpan>(
        p, row, prefetcher,
        [&](const float* const* a, int64_t k, const float* b) __attribute__((always_inline)) {
          ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
            ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
              Halves pairs = pairs_of(splat_word(a[r] + k), load(b + v * kLanes));
              if constexpr (kSpan == 2)
                pairs =
                    pairs + pairs_of(splat_word(a[r] + k + 1), load(b + (kVectors + v) * kLanes));
              sums[r][v] = sums[r][v] + add_pairs(pairs);
            }
          }
        });
    const float* a[kRows];
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) a[r] = row_of(p, row + r);
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Remainder rest = p.remainders[v];
      for (int64_t i = 0; i < rest.count; ++i) {
        const Vec weights = hn::BitCast(kTag, load(rest.weights + i * kLanes));
        ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] =
            add_products(sums[r][v], splat_word(a[r] + rest.offsets[i]), weights);
      }
    }
  }
};

/// Returns whether the pairs of two words, added up, could pass 16 bits. Codes of A reach 255, so
/// the weights of either sign must sum to no more than 128.
ONWARD_INLINE bool may_saturate(IntVec first, IntVec second) {
  constexpr hn::Repartition<int8_t, IntTag> kBytes;
  const auto total = [&](const auto& part) {
    const auto of = [&](IntVec words) {
      return pair_products(splat_int(0x01010101),
                           part(hn::BitCast(kBytes, words), hn::Zero(kBytes)));
    };
    return of(first) + of(second);
  };
  const Halves positive = total([](auto a, auto b) { return hn::Max(a, b); });
  const Halves negative = total([](auto a, auto b) { return hn::Min(a, b); });
  return !hn::AllFalse(kHalves,
                       hn::Gt(hn::Max(positive, hn::Neg(negative)), hn::Set(kHalves, 128)));
}

/// A word that is unsafe by itself keeps half of each weight. Of two that are unsafe together, the
/// second moves out.
int64_t split_codes(int32_t* words, int64_t stride, int64_t count, int64_t span, int32_t* positions,
                    int32_t* rest) {
  constexpr hn::Repartition<int8_t, IntTag> kBytes;
  int64_t taken = 0;
  for (int64_t i = span - 1; i < count; i += span) {
    int32_t* word = words + i * stride;
    if (!may_saturate(load(word), span == 2 ? load(word - stride) : splat_int(0))) continue;
    const auto whole = hn::BitCast(kBytes, load(word));
    const auto kept = span == 1 ? hn::ShiftRight<1>(whole) : hn::Zero(kBytes);
    store(hn::BitCast(kIntTag, kept), word);
    store(hn::BitCast(kIntTag, whole - kept), rest + taken * kLanes);
    positions[taken++] = static_cast<int32_t>(i);
  }
  return taken;
}

}  // namespace

void add_paired_gemm(Kernels& table) {
  table.paired_codes = {{integer_kernels<PairedCodes<1>>(), integer_kernels<PairedCodes<2>>()},
                        split_codes};
}
#else
void add_paired_gemm(Kernels&) {}
#endif

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
