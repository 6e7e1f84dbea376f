// One token's step of linear attention.

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// The state's columns do not depend on each other. Several vectors of them go side by side, to
/// hide the latency of their sums.
template <int kVectors, class Part>
ONWARD_INLINE void advance_columns(const LinearStep& s, Part part) {
  const auto for_rows = [&](const auto& body) __attribute__((always_inline)) {
    for (int64_t i = 0; i < s.depth; ++i) {
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
          body(i, v, s.state + i * s.width + v * kLanes);
    }
  };
  Vec update[kVectors];
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) update[v] = part.get(s.value + v * kLanes);
  if (s.rate != nullptr) {
    for_rows([&](int64_t i, int v, const float* row) {
      update[v] = hn::NegMulAdd(splat(s.key[i] * s.decay[i]), part.get(row), update[v]);
    });
    ONWARD_UNROLL for (Vec& each : update) each = each * splat(*s.rate);
  }
  for_rows([&](int64_t i, int v, float* row) {
    part.put(hn::MulAdd(splat(s.key[i]), update[v], part.get(row) * splat(s.decay[i])), row);
  });
  for (int64_t query = 0; query < s.group; ++query) {
    Vec sums[kVectors];
    ONWARD_UNROLL for (Vec& sum : sums) sum = splat(0);
    for_rows([&](int64_t i, int v, const float* row) {
      sums[v] = hn::MulAdd(splat(s.queries[query * s.depth + i]), part.get(row), sums[v]);
    });
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v)
        part.put(sums[v], s.results + query * s.width + v * kLanes);
  }
}

/// Advances the columns from `start` on, in ever narrower groups.
template <int kVectors = 8>
ONWARD_INLINE void advance_from(const LinearStep& s, int64_t start) {
  if constexpr (kVectors == 1) {
    for_each_span(
        s.width, [&](auto span) { advance_columns<1>(s, span); }, start);
  } else {
    for (; start + kVectors * kLanes <= s.width; start += kVectors * kLanes)
      advance_columns<kVectors>(s, Span<true>{start, kLanes});
    advance_from<kVectors / 2>(s, start);
  }
}

void advance_linear_state(const LinearStep& given) {
  const LinearStep s = given;  // The stores cannot change this copy.
  advance_from(s, 0);
}

}  // namespace

void add_linear_attention(Kernels& table) { table.advance_linear_state = advance_linear_state; }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
