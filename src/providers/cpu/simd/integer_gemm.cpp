// The integer matrix product's register tile. It is the float one's, with a word of several codes
// in the place of each number.

#include "providers/cpu/simd/integers.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

// `add_products` adds to each lane the products of the codes in a word of A and a word of B.
// Without VNNI the codes are widened to 16 bits, since x86's other product of bytes saturates.

#if defined(__AVX512VNNI__)

constexpr int kWordCodes = 4;

ONWARD_INLINE IntVec add_products(IntVec sums, IntVec a, IntVec b) {
  return IntVec{_mm512_dpbusd_epi32(sums.raw, a.raw, b.raw)};
}

#else

constexpr int kWordCodes = 2;

ONWARD_INLINE IntVec add_products(IntVec sums, IntVec a, IntVec b) {
#if HWY_TARGET == HWY_AVX3
  return sums + IntVec{_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return sums + IntVec{_mm256_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_SSE4
  return sums + IntVec{_mm_madd_epi16(a.raw, b.raw)};
#else
  const auto high = [](IntVec word) { return hn::ShiftRight<16>(word); };
  const auto low = [&](IntVec word) { return high(hn::ShiftLeft<16>(word)); };
  return sums + low(a) * low(b) + high(a) * high(b);
#endif
}

#endif

constexpr int kCodeBits = 32 / kWordCodes;
/// A word whose every code is 1.
constexpr int32_t kOnes = kWordCodes == 4 ? 0x01010101 : 0x00010001;

/// Where the product and the sum are two instructions, 16 registers have no room for a sixth row.
constexpr int kTileRows = kHas32Registers ? 6 : 5;
constexpr int64_t kWordBytes = 4;

/// Wraps, even where a vector is one plain `int`.
ONWARD_INLINE IntVec wrapping_product(IntVec a, IntVec b) {
  constexpr hn::RebindToUnsigned<IntTag> kUnsigned;
  return hn::BitCast(kIntTag, hn::BitCast(kUnsigned, a) * hn::BitCast(kUnsigned, b));
}

ONWARD_INLINE IntVec splat_word(const uint8_t* p) {
  int32_t word;
  __builtin_memcpy(&word, p, sizeof word);
  return splat_int(word);
}

ONWARD_INLINE const uint8_t* run_of(const IntegerPanel& p, int64_t row, int64_t segment) {
  return p.a + kWordBytes * (p.segment_offsets[segment] +
                             (p.row_offsets != nullptr ? p.row_offsets[row] : row * p.a_stride));
}

/// Spreads the prefetching of `IntegerPanel::upcoming` over the steps of the tiles.
struct Prefetcher {
  uintptr_t address;
  int64_t step;
};

/// The sums of a tile, between its multiplication and the rest.
using TileSums = int32_t[kTileRows][kPanelVectors * kLanes];

template <int kRows, int kVectors>
void multiply_tile(const IntegerPanel& p, int64_t first_row, Prefetcher& prefetcher,
                   TileSums& result) {
  IntVec sums[kRows][kVectors];
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
    const IntVec start = load(p.starts + v * kLanes);
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
  }

  const int32_t* b = p.b;
  uintptr_t upcoming = prefetcher.address;
  const int64_t upcoming_step = prefetcher.step;
  for (int64_t segment = 0; segment < p.segments; ++segment) {
    const uint8_t* a[kRows];
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) a[r] = run_of(p, first_row + r, segment);
    const int64_t depth = p.depth;
    for (int64_t k = 0; k < depth; ++k, b += kVectors * kLanes, upcoming += upcoming_step) {
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
      IntVec weights[kVectors];
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntVec x = splat_word(a[r] + kWordBytes * k);
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = add_products(sums[r][v], x, weights[v]);
        }
      }
    }
  }
  prefetcher.address = upcoming;

  ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], result[r] + v * kLanes);
  }
}

using Tile = void (*)(const IntegerPanel&, int64_t, Prefetcher&, TileSums&);

template <int kVectors = kPanelVectors, int kRows = kTileRows>
Tile tile_for(int64_t rows, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return tile_for<kVectors - 1>(rows, vectors);
  }
  if constexpr (kRows > 1) {
    if (rows < kRows) return tile_for<kVectors, kRows - 1>(rows, vectors);
  }
  return multiply_tile<kRows, kVectors>;
}

void add_term(const OuterProduct& term, int64_t first_row, int64_t rows, int64_t vectors,
              TileSums& sums) {
  for (int64_t column = 0; column < vectors * kLanes; column += kLanes) {
    const IntVec factors = load(term.columns + column);
    for (int64_t r = 0; r < rows; ++r) {
      int32_t* at = sums[r] + column;
      store(load(at) + wrapping_product(splat_int(term.rows[first_row + r]), factors), at);
    }
  }
}

void store_tile(const IntegerPanel& p, int64_t first_row, int64_t rows, const TileSums& sums) {
  const int64_t stride = p.c_stride;
  auto* c = static_cast<float*>(p.c) + first_row * stride;
  if (p.scales == nullptr) {
    return for_each_span(p.columns, [&](auto span) {
      for (int64_t r = 0; r < rows; ++r) {
        span.put(hn::BitCast(kTag, load(sums[r] + span.start)), c + r * stride);
      }
    });
  }
  const float* addend = p.addend != nullptr ? p.addend + first_row * stride : nullptr;
  for_each_span(p.columns, [&](auto span) {
    const Vec scale = load(p.scales + span.start);
    const Vec bias = p.bias != nullptr ? span.get(p.bias) : splat(0);
    for (int64_t r = 0; r < rows; ++r) {
      const Vec y = hn::MulAdd(hn::ConvertTo(kTag, load(sums[r] + span.start)), scale, bias);
      span.put(addend != nullptr ? y + span.get(addend + r * stride) : y, c + r * stride);
    }
  });
  if (p.activation.function != Function::kIdentity) {
    activate_block(p.activation, c, stride, rows, p.columns);
  }
}

void multiply_integer_panel(const IntegerPanel& p) {
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
  const int64_t steps = tiles * p.segments * p.depth;
  Prefetcher prefetcher = {reinterpret_cast<uintptr_t>(p.upcoming), 0};
  if (steps > 0) prefetcher.step = least((p.upcoming_bytes + steps - 1) / steps, kCacheLine);

  const int64_t short_rows = p.rows / tiles;
  const int64_t tall_tiles = p.rows % tiles;
  const Tile tall = tile_for(short_rows + 1, vectors);
  const Tile low = tile_for(short_rows, vectors);
  alignas(kCacheLine) TileSums sums;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = short_rows + (tile < tall_tiles ? 1 : 0);
    (tile < tall_tiles ? tall : low)(p, row, prefetcher, sums);
    for (const OuterProduct& term : p.terms) {
      if (term.rows != nullptr) add_term(term, row, rows, vectors, sums);
    }
    store_tile(p, row, rows, sums);
    row += rows;
  }
}

void sum_code_rows(const IntegerPanel& p, int32_t* sums) {
  for (int64_t row = 0; row < p.rows; ++row) {
    IntVec sum = splat_int(0);
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const auto* words = reinterpret_cast<const float*>(run_of(p, row, segment));
      for_each_span(p.depth, [&](auto span) {
        sum = add_products(sum, hn::BitCast(kIntTag, span.get(words)), splat_int(kOnes));
      });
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
      store(add_products(load(sums + span.start), splat_int(kOnes), word), sums + span.start);
    });
  }
}

}  // namespace

void add_integer_gemm(Kernels& table) {
  static_assert(kPanelVectors * kLanes <= kMaxPanelWidth);
  table.word_codes = kWordCodes;
  table.multiply_integer_panel = multiply_integer_panel;
  table.sum_code_rows = sum_code_rows;
  table.pack_codes = pack_codes;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
