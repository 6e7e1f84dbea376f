// Products of 8-bit codes. Instruction sets with a dot product of bytes compile this file again.

#include "providers/cpu/simd/integers.h"
#include "providers/cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr int kWordCodes = 4;
#else
/// The codes are widened to 16 bits, since x86's older product of bytes saturates.
constexpr int kWordCodes = 2;
#endif

ONWARD_INLINE IntVec add_code_products(IntVec sums, IntVec a, IntVec b) {
#if defined(__AVX512VNNI__)
  return IntVec{_mm512_dpbusd_epi32(sums.raw, a.raw, b.raw)};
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

struct Codes {
  static ONWARD_INLINE IntVec add_products(IntVec sums, Vec a, Vec b) {
    return add_code_products(sums, hn::BitCast(kIntTag, a), hn::BitCast(kIntTag, b));
  }
};

constexpr int kCodeBits = 32 / kWordCodes;
/// This is a word whose every code is 1.
constexpr int32_t kOnes = kWordCodes == 4 ? 0x01010101 : 0x00010001;

/// Where the product and the sum are two instructions, 16 registers have no room for a sixth row.
constexpr int kTileRows = kHas32Registers || kWordCodes == 4 ? 6 : 5;

/// Wraps, even where a vector is one plain `int`.
ONWARD_INLINE IntVec wrapping_product(IntVec a, IntVec b) {
  constexpr hn::RebindToUnsigned<IntTag> kUnsigned;
  return hn::BitCast(kIntTag, hn::BitCast(kUnsigned, a) * hn::BitCast(kUnsigned, b));
}

/// TilePostOps does what follows the product, on `kVectors` vectors of each row.
template <int kVectors>
class TilePostOps {
 public:
  /// A tile's sums wait here between its multiplication and its post-ops.
  using Sums = int32_t[kTileRows][kVectors * kLanes];

  explicit TilePostOps(const IntegerPanel& p)
      : p_(p),
        last_lanes_(p.columns - (kVectors - 1) * kLanes),
        rounding_(p.requantization.rounding),
        addend_(p.requantization.addend),
        result_(p.requantization.result) {}

  __attribute__((noinline)) void finish(Sums& sums, int64_t first_row, int64_t rows) const {
    for (const OuterProduct& term : p_.terms) {
      if (term.rows != nullptr) add_term(term, sums, first_row, rows);
    }
    const int64_t stride = p_.c_stride;
    const int64_t start = first_row * stride;
    auto* floats = static_cast<float*>(p_.c);
    const bool has_activation_pass = p_.activation.function > Function::kClamp;
    Vec y[kVectors];
    if (p_.scales == nullptr) {
      for (int64_t r = 0; r < rows; ++r) {
        each([&](int v) { y[v] = hn::BitCast(kTag, load(sums[r] + v * kLanes)); });
        put(y, floats + start + r * stride);
      }
    } else if (!p_.requantization.result) {
      for_each_row(sums, start, rows,
                   [&](Row row, int64_t r) { put(row, floats + start + r * stride); });
      if (has_activation_pass)
        activate_block(p_.activation, floats + start, stride, rows, p_.columns);
    } else if (!has_activation_pass) {
      for_each_row(sums, start, rows,
                   [&](Row row, int64_t r) { put_codes(row, start + r * stride); });
    } else {
      alignas(kCacheLine) float block[kTileRows * kVectors][kLanes];
      for_each_row(sums, start, rows, [&](Row row, int64_t r) {
        each([&](int v) { store(row[v], block[r * kVectors + v]); });
      });
      activate_block(p_.activation, block[0], 0, 1, rows * kVectors * kLanes);
      for (int64_t r = 0; r < rows; ++r) {
        each([&](int v) { y[v] = load(block[r * kVectors + v]); });
        put_codes(y, start + r * stride);
      }
    }
  }

 private:
  using Row = const Vec (&)[kVectors];

  template <class Body>
  static ONWARD_INLINE void each(const Body& body) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) body(v);
  }

  ONWARD_INLINE int64_t lanes(int v) const { return v + 1 < kVectors ? kLanes : last_lanes_; }

  void add_term(const OuterProduct& term, Sums& sums, int64_t first_row, int64_t rows) const {
    for (int64_t r = 0; r < rows; ++r) {
      const IntVec factor = splat_int(term.rows[first_row + r]);
      each([&](int v) {
        int32_t* at = sums[r] + v * kLanes;
        store(load(at) + wrapping_product(factor, load(term.columns + v * kLanes)), at);
      });
    }
  }

  /// Calls `body(values, r)` with each row, as it is after the addend and any clamping.
  template <class Body>
  ONWARD_INLINE void for_each_row(const Sums& sums, int64_t start, int64_t rows,
                                  const Body& body) const {
    Vec scales[kVectors];
    Vec bias[kVectors];
    each([&](int v) {
      scales[v] = load(p_.scales + v * kLanes);
      bias[v] = load(p_.bias + v * kLanes);
    });
    const bool rounds = static_cast<bool>(p_.requantization.rounding);
    const bool adds_codes = static_cast<bool>(p_.requantization.addend);
    const bool clamps = p_.activation.function == Function::kClamp;
    const Vec low = splat(p_.activation.a);
    const Vec high = splat(p_.activation.b);
    const void* addend = p_.addend;
    const int64_t stride = p_.c_stride;
    for (int64_t r = 0, at = start; r < rows; ++r, at += stride) {
      Vec y[kVectors];
      each([&](int v) {
        y[v] = hn::MulAdd(hn::ConvertTo(kTag, load(sums[r] + v * kLanes)), scales[v], bias[v]);
      });
      if (rounds) each([&](int v) { y[v] = rounding_.round(y[v]); });
      if (adds_codes) {
        const auto* codes = static_cast<const uint8_t*>(addend) + at;
        each(
            [&](int v) { y[v] = y[v] + addend_.decode(load_bytes(codes + v * kLanes, lanes(v))); });
      } else if (addend != nullptr) {
        const auto* numbers = static_cast<const float*>(addend) + at;
        each([&](int v) { y[v] = y[v] + load_first(numbers + v * kLanes, lanes(v)); });
      }
      if (clamps) each([&](int v) { y[v] = clamp(y[v], low, high); });
      body(y, r);
    }
  }

  ONWARD_INLINE void put(Row y, float* target) const {
    each([&](int v) { store_first(y[v], target + v * kLanes, lanes(v)); });
  }

  ONWARD_INLINE void put_codes(Row y, int64_t at) const {
    uint8_t* target = static_cast<uint8_t*>(p_.c) + at;
    each([&](int v) { store_bytes(result_.encode(y[v]), target + v * kLanes, lanes(v)); });
  }

  const IntegerPanel& p_;
  int64_t last_lanes_;
  Coder rounding_;
  Coder addend_;
  Coder result_;
};

struct IntegerTiles {
  static constexpr int max_rows(int64_t) { return kTileRows; }

  template <int kRows, int kVectors>
  static void multiply(const IntegerPanel& p, int64_t row, int64_t end, Prefetcher& prefetcher) {
    const TilePostOps<kVectors> post_ops(p);
    for (; row < end; row += kRows) {
      IntVec sums[kRows][kVectors];
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        const IntVec start = load(p.starts + v * kLanes);
        ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
      }
      accumulate<Codes>(p, row, prefetcher, sums);
      alignas(kCacheLine) typename TilePostOps<kVectors>::Sums stored;
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], stored[r] + v * kLanes);
      }
      post_ops.finish(stored, row, kRows);
    }
  }
};

void multiply_integer_panel(const IntegerPanel& p) { multiply_by_tiles<IntegerTiles>(p); }

void sum_code_rows(const Product& p, int32_t* sums) {
  const Vec ones = hn::BitCast(kTag, splat_int(kOnes));
  for (int64_t row = 0; row < p.rows; ++row) {
    IntVec sum = splat_int(0);
    for (int64_t strip = 0; strip < p.strips; ++strip) {
      const float* words = row_of(p, row) + p.strip_offsets[strip];
      for_each_span(p.depth,
                    [&](auto span) { sum = Codes::add_products(sum, span.get(words), ones); });
    }
    sums[row] = hn::GetLane(hn::SumOfLanes(kIntTag, sum));
  }
}

void pack_codes(const uint8_t* b, int64_t row_stride, int64_t rows, int64_t columns, bool is_signed,
                int32_t* panel, int32_t* sums) {
  const IntVec flip = splat_int(is_signed ? 128 : 0);
  const IntVec mask = splat_int((1 << kCodeBits) - 1);
  for (int64_t row = 0; row < rows; row += kWordCodes) {
    for_each_span(columns, [&](auto span) {
      IntVec word = splat_int(0);
      for (int64_t i = least(kWordCodes, rows - row) - 1; i >= 0; --i) {
        const IntVec bytes = load_bytes(b + (row + i) * row_stride + span.start, span.count);
        const IntVec code = hn::Xor(bytes, flip) - splat_int(128);
        word = hn::Or(hn::ShiftLeft<kCodeBits>(word), hn::And(code, mask));
      }
      store(word, panel);
      panel += kLanes;
      store(add_code_products(load(sums + span.start), splat_int(kOnes), word), sums + span.start);
    });
  }
}

}  // namespace

void add_integer_gemm(Kernels& table) {
  static_assert(kPanelVectors * kLanes <= kMaxPanelWidth);
  table.word_codes = kWordCodes;
  table.has_signed_rows = HWY_ARCH_ARM && kWordCodes == 4;
  table.multiply_integer_panel = multiply_integer_panel;
  table.sum_code_rows = sum_code_rows;
  table.pack_codes = pack_codes;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
