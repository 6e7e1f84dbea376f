// Reducing along a row.
#pragma once

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// Long sums are taken in pieces of this many terms to a lane, which bounds their rounding error.
constexpr int64_t kPiece = 128;

/// Folds `term(span)` over a row with `combine`, in four chains that hide its latency.
template <class Combine, class Term>
ONWARD_INLINE Vec fold(int64_t length, Vec identity, const Combine& combine, const Term& term) {
  Vec total = identity;
  int64_t i = 0;
  while (i + 4 * kLanes <= length) {
    Vec chains[4] = {identity, identity, identity, identity};
    for (const int64_t end = least(length, i + 4 * kLanes * kPiece); i + 4 * kLanes <= end;
         i += 4 * kLanes) {
      ONWARD_UNROLL for (int k = 0; k < 4; ++k) {
        chains[k] = combine(chains[k], term(Span<true>{i + k * kLanes, kLanes}));
      }
    }
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  for_each_span(
      length, [&](auto span) { total = combine(total, span.or_else(term(span), identity)); }, i);
  return total;
}

#if HWY_TARGET != HWY_SCALAR
/// Combines the halves of a vector until four lanes are left, and stores those.
template <class D, class Combine>
ONWARD_INLINE void store_quarters(D, hn::Vec<D> v, const Combine& combine, float* y) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    hn::StoreU(v, D(), y);
  } else {
    constexpr hn::Half<D> kHalf;
    store_quarters(kHalf, combine(hn::LowerHalf(v), hn::UpperHalf(kHalf, v)), combine, y);
  }
}
#endif

/// Folds the lanes of each of four vectors, all in the same order. `combine` takes any width.
template <class Combine>
ONWARD_INLINE void fold_lanes(const Vec (&v)[4], [[maybe_unused]] const Combine& combine,
                              float* y) {
#if HWY_TARGET == HWY_SCALAR
  ONWARD_UNROLL for (int i = 0; i < 4; ++i) y[i] = hn::GetLane(v[i]);
#else
  const auto pair = [&](Vec a, Vec b) {
    return combine(hn::InterleaveLower(kTag, a, b), hn::InterleaveUpper(kTag, a, b));
  };
  store_quarters(kTag, pair(pair(v[0], v[2]), pair(v[1], v[3])), combine, y);
#endif
}

ONWARD_INLINE void store_sums(const Vec (&v)[4], float* sums) {
  fold_lanes(
      v, [](auto a, auto b) { return a + b; }, sums);
}

template <class Term>
ONWARD_INLINE float sum_over(int64_t length, const Term& term) {
  return sum_of(fold(
      length, splat(0), [](Vec a, Vec b) { return a + b; }, term));
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
