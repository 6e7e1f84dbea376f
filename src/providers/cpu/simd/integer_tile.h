// The tile for products of 8-bit codes, and what follows it.
//
// Its `Codes` say how they are multiplied. They have `kWordCodes` in a word, take `kTileRows` rows
// at once, and have `add_products` as tile.h describes. Their `multiply` adds up a whole tile.
#pragma once

#include "providers/cpu/simd/integers.h"
#include "providers/cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

constexpr int64_t kPostOpRows = 20;

/// Wraps, even where a vector is one plain `int`.
ONWARD_INLINE IntVec wrapping_product(IntVec a, IntVec b) {
  constexpr hn::RebindToUnsigned<IntTag> kUnsigned;
  return hn::BitCast(kIntTag, hn::BitCast(kUnsigned, a) * hn::BitCast(kUnsigned, b));
}

/// TilePostOps does what follows the product, on `kVectors` vectors of each row.
template <int kVectors>
class TilePostOps {
 public:
  /// The sums of a few tiles wait here between their multiplication and their post-ops.
  using Sums = int32_t[kPostOpRows][kVectors * kLanes];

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
    } else {
      // Each of the two passes is a long chain. Apart, more of their rows overlap.
      alignas(kCacheLine) float block[kPostOpRows * kVectors][kLanes];
      for_each_row(sums, start, rows, [&](Row row, int64_t r) {
        each([&](int v) { store(row[v], block[r * kVectors + v]); });
      });
      if (has_activation_pass)
        activate_block(p_.activation, block[0], 0, 1, rows * kVectors * kLanes);
      const Coder result = result_;
      auto* codes = static_cast<uint8_t*>(p_.c) + start;
      for (int64_t r = 0; r < rows; ++r) {
        each([&](int v) { y[v] = load(block[r * kVectors + v]); });
        put_codes(y, result, codes + r * stride);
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

  ONWARD_INLINE void put_codes(Row y, const Coder& result, uint8_t* target) const {
    if constexpr (kVectors == 2) {
      if (last_lanes_ == kLanes)
        return store_byte_pair(result.encode(y[0]), result.encode(y[1]), target);
    }
    each([&](int v) { store_bytes(result.encode(y[v]), target + v * kLanes, lanes(v)); });
  }

  const IntegerPanel& p_;
  int64_t last_lanes_;
  Coder rounding_;
  Coder addend_;
  Coder result_;
};

template <class Codes>
struct IntegerTiles {
  static constexpr int max_rows(int64_t) { return Codes::kTileRows; }

  template <int kRows, int kVectors>
  static void multiply(const IntegerPanel& p, int64_t row, int64_t end, Prefetcher& prefetcher) {
    const TilePostOps<kVectors> post_ops(p);
    alignas(kCacheLine) typename TilePostOps<kVectors>::Sums stored;
    for (int64_t waiting = 0; row < end;) {
      IntVec sums[kRows][kVectors];
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        const IntVec start = load(p.starts + v * kLanes);
        ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
      }
      Codes::multiply(p, row, prefetcher, sums);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
            store(sums[r][v], stored[waiting + r] + v * kLanes);
      }
      row += kRows;
      waiting += kRows;
      if (row < end && waiting + kRows <= kPostOpRows) continue;
      post_ops.finish(stored, row - waiting, waiting);
      waiting = 0;
    }
  }
};

/// Returns words whose every code is 1.
template <class Codes>
ONWARD_INLINE Vec codes_of_one() {
  return hn::BitCast(kTag, splat_int(Codes::kWordCodes == 4 ? 0x01010101 : 0x00010001));
}

template <class Codes>
void sum_code_rows(const Product& p, int32_t* sums) {
  for (int64_t row = 0; row < p.rows; ++row) {
    IntVec sum = splat_int(0);
    for (int64_t strip = 0; strip < p.strips; ++strip) {
      const float* words = row_of(p, row) + p.strip_offsets[strip];
      for_each_span(p.depth, [&](auto span) {
        sum = Codes::add_products(sum, span.get(words), codes_of_one<Codes>());
      });
    }
    sums[row] = hn::GetLane(hn::SumOfLanes(kIntTag, sum));
  }
}

template <class Codes>
void pack_codes(const uint8_t* b, int64_t row_stride, int64_t rows, int64_t columns, bool is_signed,
                int32_t* panel, int32_t* sums) {
  constexpr int kCodeBits = 32 / Codes::kWordCodes;
  const IntVec flip = splat_int(is_signed ? 128 : 0);
  const IntVec mask = splat_int((1 << kCodeBits) - 1);
  for (int64_t row = 0; row < rows; row += Codes::kWordCodes) {
    for_each_span(columns, [&](auto span) {
      IntVec word = splat_int(0);
      for (int64_t i = least(Codes::kWordCodes, rows - row) - 1; i >= 0; --i) {
        const IntVec bytes = load_bytes(b + (row + i) * row_stride + span.start, span.count);
        const IntVec code = hn::Xor(bytes, flip) - splat_int(128);
        word = hn::Or(hn::ShiftLeft<kCodeBits>(word), hn::And(code, mask));
      }
      store(word, panel);
      panel += kLanes;
      store(Codes::add_products(load(sums + span.start), codes_of_one<Codes>(),
                                hn::BitCast(kTag, word)),
            sums + span.start);
    });
  }
}

template <class Codes>
IntegerKernels integer_kernels() {
  static_assert(kPanelVectors * kLanes <= kMaxPanelWidth);
  return {Codes::kWordCodes, HWY_ARCH_ARM && Codes::kWordCodes == 4,
          [](const IntegerPanel& p) { multiply_by_tiles<IntegerTiles<Codes>>(p); },
          sum_code_rows<Codes>, pack_codes<Codes>};
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
