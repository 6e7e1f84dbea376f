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
  /// The sums of a few tiles may wait here between their multiplication and their post-ops.
  using Sums = int32_t[kPostOpRows][kVectors * kLanes];

  /// Where the result is codes, the reciprocal of their scale goes into the other factors, as in
  /// onnxruntime's fused kernels. So a number within a rounding error of a tie may get the other
  /// code.
  explicit TilePostOps(const IntegerPanel& p)
      : p_(p),
        last_lanes_(p.columns - (kVectors - 1) * kLanes),
        rounds_(p.requantization.rounding),
        adds_codes_(p.requantization.addend),
        makes_codes_(p.requantization.result),
        has_activation_pass_(p.activation.function > Function::kClamp),
        rounding_(p.requantization.rounding),
        addend_(p.requantization.addend),
        result_(p.requantization.result) {
    const auto& [rounding, addend, result] = p.requantization;
    const float factor = makes_codes_ && !has_activation_pass_ ? 1 / result.scale : 1;
    rounded_factor_ = rounding.scale * factor;
    addend_factor_ = adds_codes_ ? addend.scale * factor : factor;
    low_ = p.activation.a * factor;
    high_ = p.activation.b * factor;
    const Vec sum_factor = splat(rounds_ ? 1 / rounding.scale : factor);
    for (int v = 0; v < kVectors; ++v) {
      scales_[v] = p.scales != nullptr ? load(p.scales + v * kLanes) * sum_factor : splat(0);
      bias_[v] = p.scales != nullptr ? load(p.bias + v * kLanes) * sum_factor : splat(0);
    }
  }

  /// Brings in the lines that the rows' result will take, and those of the addend. They lie too far
  /// apart for the hardware to foresee.
  ONWARD_INLINE void prefetch(int64_t first_row, int64_t rows) const {
    const auto fetch = [&](const void* matrix, int64_t size) {
      const int64_t stride = p_.c_stride * size;
      const auto* row = static_cast<const std::byte*>(matrix) + first_row * stride;
      for (int64_t r = 0; r < rows; ++r, row += stride) {
        ONWARD_UNROLL for (int64_t i = 0; i < kVectors * kLanes * size; i += kCacheLine)
            __builtin_prefetch(row + i, 1, 2);
      }
    };
    makes_codes_ ? fetch(p_.c, 1) : fetch(p_.c, 4);
    if (p_.addend != nullptr && p_.addend != p_.c)
      adds_codes_ ? fetch(p_.addend, 1) : fetch(p_.addend, 4);
  }

  /// Says whether `finish_in_registers` serves this panel.
  bool fits_registers() const {
    return last_lanes_ == kLanes && p_.scales != nullptr && p_.terms[0].rows == nullptr &&
           p_.terms[1].rows == nullptr && !(makes_codes_ && has_activation_pass_);
  }

  /// Gives the bits that `finish` would. Its stores overlap the multiplication of the next tile.
  template <int kRows>
  ONWARD_INLINE void finish_in_registers(const IntVec (&sums)[kRows][kVectors],
                                         int64_t first_row) const {
    const int64_t stride = p_.c_stride;
    const int64_t start = first_row * stride;
    Vec y[kRows][kVectors];
    to_numbers(sums, start, kLanes, y);
    if (makes_codes_) {
      auto* codes = static_cast<uint8_t*>(p_.c) + start;
      const Coder result = result_;
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r, codes += stride) result.put(y[r], codes);
      return;
    }
    float* floats = static_cast<float*>(p_.c) + start;
    each<kRows>([&](int r, int v) { store(y[r][v], floats + r * stride + v * kLanes); });
    if (has_activation_pass_) activate_block(p_.activation, floats, stride, kRows, p_.columns);
  }

  __attribute__((noinline, flatten)) void finish(Sums& sums, int64_t first_row,
                                                 int64_t rows) const {
    for (const OuterProduct& term : p_.terms) {
      if (term.rows != nullptr) add_term(term, sums, first_row, rows);
    }
    const int64_t stride = p_.c_stride;
    const int64_t start = first_row * stride;
    // Making numbers and making codes are each a long chain. Apart, more of their rows overlap.
    alignas(kCacheLine) float block[kPostOpRows * kVectors * kLanes];
    float* numbers = makes_codes_ ? block : static_cast<float*>(p_.c) + start;
    const int64_t width = makes_codes_ ? kVectors * kLanes : p_.columns;
    const int64_t number_stride = makes_codes_ ? width : stride;
    Vec y[1][kVectors];
    for (int64_t r = 0; r < rows; ++r) {
      IntVec row[1][kVectors];
      each([&](int, int v) { row[0][v] = load(sums[r] + v * kLanes); });
      if (p_.scales != nullptr) {
        to_numbers(row, start + r * stride, last_lanes_, y);
      } else {
        each([&](int, int v) { y[0][v] = hn::BitCast(kTag, row[0][v]); });
      }
      each([&](int, int v) {
        store_first(y[0][v], numbers + r * number_stride + v * kLanes,
                    lanes(v, width - (kVectors - 1) * kLanes));
      });
    }
    if (has_activation_pass_) activate_block(p_.activation, numbers, number_stride, rows, width);
    if (!makes_codes_) return;
    const Coder result = result_;
    Vec factors[kVectors];
    each([&](int, int v) {
      factors[v] = splat(has_activation_pass_ ? 1 / p_.requantization.result.scale : 1);
      if (p_.factors != nullptr)
        factors[v] = factors[v] * load_first(p_.factors + v * kLanes, lanes(v, last_lanes_));
    });
    auto* codes = static_cast<uint8_t*>(p_.c) + start;
    for (int64_t r = 0; r < rows; ++r, codes += stride) {
      each([&](int, int v) { y[0][v] = load(block + r * width + v * kLanes) * factors[v]; });
      put_codes(y[0], result, codes);
    }
  }

 private:
  template <int kRows = 1, class Body>
  static ONWARD_INLINE void each(const Body& body) {
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  }

  static ONWARD_INLINE int64_t lanes(int v, int64_t last_lanes) {
    return v + 1 < kVectors ? kLanes : last_lanes;
  }

  void add_term(const OuterProduct& term, Sums& sums, int64_t first_row, int64_t rows) const {
    for (int64_t r = 0; r < rows; ++r) {
      const IntVec factor = splat_int(term.rows[first_row + r]);
      each([&](int, int v) {
        int32_t* at = sums[r] + v * kLanes;
        store(load(at) + wrapping_product(factor, load(term.columns + v * kLanes)), at);
      });
    }
  }

  /// Gives the rows as they are after the addend and any clamping. They start at element `start` of
  /// C.
  template <int kRows>
  ONWARD_INLINE void to_numbers(const IntVec (&sums)[kRows][kVectors], int64_t start,
                                int64_t last_lanes, Vec (&y)[kRows][kVectors]) const {
    const int64_t stride = p_.c_stride;
    each<kRows>([&](int r, int v) {
      y[r][v] = hn::MulAdd(hn::ConvertTo(kTag, sums[r][v]), scales_[v], bias_[v]);
    });
    if (rounds_) {
      each<kRows>(
          [&](int r, int v) { y[r][v] = rounding_.round(y[r][v]) * splat(rounded_factor_); });
    }
    if (adds_codes_) {
      const auto* codes = static_cast<const uint8_t*>(p_.addend) + start;
      each<kRows>([&](int r, int v) {
        const IntVec bytes = load_bytes(codes + r * stride + v * kLanes, lanes(v, last_lanes));
        y[r][v] = hn::MulAdd(addend_.steps_of(bytes), splat(addend_factor_), y[r][v]);
      });
    } else if (p_.addend != nullptr) {
      const auto* numbers = static_cast<const float*>(p_.addend) + start;
      each<kRows>([&](int r, int v) {
        const Vec number = load_first(numbers + r * stride + v * kLanes, lanes(v, last_lanes));
        y[r][v] = hn::MulAdd(number, splat(addend_factor_), y[r][v]);
      });
    }
    if (p_.activation.function == Function::kClamp)
      each<kRows>([&](int r, int v) { y[r][v] = clamp(y[r][v], splat(low_), splat(high_)); });
  }

  ONWARD_INLINE void put_codes(const Vec (&steps)[kVectors], const Coder& result,
                               uint8_t* target) const {
    if constexpr (kVectors == kPanelVectors) {
      if (last_lanes_ == kLanes) return result.put(steps, target);
    }
    each([&](int, int v) { result.put(steps[v], target + v * kLanes, lanes(v, last_lanes_)); });
  }

  Vec scales_[kVectors];
  Vec bias_[kVectors];
  const IntegerPanel& p_;
  int64_t last_lanes_;
  bool rounds_;
  bool adds_codes_;
  bool makes_codes_;
  bool has_activation_pass_;
  Coder rounding_;
  Coder addend_;
  Coder result_;
  float rounded_factor_;
  float addend_factor_;
  float low_;
  float high_;
};

template <class Codes>
struct IntegerTiles {
  static constexpr int max_rows(int64_t) { return Codes::kTileRows; }

  template <int kRows, int kVectors>
  __attribute__((flatten)) static void multiply(const IntegerPanel& p, int64_t row, int64_t end,
                                                Prefetcher& prefetcher) {
    const TilePostOps<kVectors> post_ops(p);
    const auto add_up = [&](IntVec(&sums)[kRows][kVectors]) __attribute__((always_inline)) {
      post_ops.prefetch(row, kRows);
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        const IntVec start = load(p.starts + v * kLanes);
        ONWARD_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
      }
      Codes::multiply(p, row, prefetcher, sums);
    };
    // Nearly all of a large product goes through these tiles. With 16 registers there is no room.
    if constexpr (kHas32Registers && kVectors == kPanelVectors && kRows + 1 >= Codes::kTileRows) {
      for (const bool fits = post_ops.fits_registers(); fits && row < end; row += kRows) {
        IntVec sums[kRows][kVectors];
        add_up(sums);
        post_ops.finish_in_registers(sums, row);
      }
    }
    alignas(kCacheLine) typename TilePostOps<kVectors>::Sums stored;
    for (int64_t waiting = 0; row < end;) {
      IntVec sums[kRows][kVectors];
      add_up(sums);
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
