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

template <class Term>
ONWARD_INLINE float sum_over(int64_t length, const Term& term) {
  return sum_of(fold(
      length, splat(0), [](Vec a, Vec b) { return a + b; }, term));
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
