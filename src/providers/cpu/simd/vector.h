// Vector types and helpers for the instruction set being compiled, whose name is ONWARD_ISA.
//
// Code in this folder must not use inline functions that the rest of the program also uses, such as
// std::min: the linker keeps one copy of each, and it could be the one that needs AVX-512.
#pragma once

#include <hwy/highway.h>

#include "providers/cpu/simd/kernels.h"

/// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define ONWARD_UNROLL _Pragma("GCC unroll 32")
#define ONWARD_INLINE inline __attribute__((always_inline))

/// An extension compiles some files of another instruction set again, and shares the rest.
namespace onward::cpu::simd::ONWARD_BASE_ISA {

/// Applies an activation to each row of a block, in place.
void activate_block(Activation activation, float* x, int64_t stride, int64_t rows, int64_t columns);

}  // namespace onward::cpu::simd::ONWARD_BASE_ISA

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

namespace hn = hwy::HWY_NAMESPACE;
using ONWARD_BASE_ISA::activate_block;

using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);
constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
/// A panel of a packed matrix is this many vectors wide, in float32 and in integers.
constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
constexpr int64_t kCacheLine = 64;
constexpr float kInfinity = __builtin_huge_valf();

// Each file fills in its part of the table.
void add_attention(Kernels& table);
void add_block_gemm(Kernels& table);
void add_depthwise(Kernels& table);
void add_distances(Kernels& table);
void add_double_gemm(Kernels& table);
void add_elementwise(Kernels& table);
void add_decode_attention(Kernels& table);
void add_gemm(Kernels& table);
void add_integer_gemm(Kernels& table);
void add_integer_winograd(Kernels& table);
void add_linear_attention(Kernels& table);
void add_moments(Kernels& table);
void add_packing(Kernels& table);
void add_paged_attention(Kernels& table);
void add_paired_gemm(Kernels& table);
void add_quantization(Kernels& table);
void add_random(Kernels& table);
void add_rows(Kernels& table);
void add_training(Kernels& table);
void add_transposition(Kernels& table);
void add_windows(Kernels& table);
void add_winograd(Kernels& table);

constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

ONWARD_INLINE Vec splat(float x) { return hn::Set(kTag, x); }
ONWARD_INLINE Vec load(const float* p) { return hn::LoadU(kTag, p); }
/// Loads floats of any width.
template <class Element>
ONWARD_INLINE Vec load_widened(const Element* p) {
  if constexpr (sizeof(Element) == sizeof(float)) {
    return load(p);
  } else {
    return hn::PromoteTo(kTag, hn::LoadU(hn::Rebind<Element, Tag>(), p));
  }
}
ONWARD_INLINE void store(Vec v, float* p) { hn::StoreU(v, kTag, p); }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// Returns `hn::FirstN`, without its branch for counts that cannot occur here.
ONWARD_INLINE hn::Mask<Tag> first_lanes(int64_t count) {
  return {static_cast<__mmask16>(_bzhi_u32(0xFFFF, count))};
}
#endif

/// Loads the first `count` lanes, from 1 to all, and fills the others with zeros. Nothing beyond
/// them is read.
ONWARD_INLINE Vec load_first(const float* p, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (__builtin_constant_p(count) && count == kLanes) return load(p);
  return hn::MaskedLoad(first_lanes(count), kTag, p);
#elif HWY_TARGET == HWY_AVX2
  return count == kLanes ? load(p) : hn::MaskedLoad(hn::FirstN(kTag, count), kTag, p);
#else
  if (count == kLanes) return load(p);
  float lanes[kLanes] = {};
  __builtin_memcpy(lanes, p, count * sizeof(float));
  return load(lanes);
#endif
}

#if HWY_TARGET != HWY_SCALAR
/// Stores `count` lanes, which are fewer than all, by halves. AVX2's masked store is slow on AMD's
/// CPUs.
template <class D>
ONWARD_INLINE void store_halves(D d, hn::Vec<D> v, float* p, int64_t count) {
  constexpr hn::Half<D> kHalf;
  constexpr int64_t kCount = hn::MaxLanes(kHalf);
  auto rest = hn::LowerHalf(v);
  if ((count & kCount) != 0) {
    hn::StoreU(rest, kHalf, p);
    rest = hn::UpperHalf(kHalf, v);
    p += kCount;
  }
  if constexpr (hn::MaxLanes(d) > 2) store_halves(kHalf, rest, p, count);
}

/// This is out of line, since nearly every loop ends with it.
[[maybe_unused]] static __attribute__((noinline)) void store_part(Vec v, float* p, int64_t count) {
  store_halves(kTag, v, p, count);
}
#endif

ONWARD_INLINE void store_first(Vec v, float* p, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (__builtin_constant_p(count) && count == kLanes) return store(v, p);
  hn::BlendedStore(v, first_lanes(count), kTag, p);
#elif HWY_TARGET == HWY_SCALAR
  if (count == kLanes) store(v, p);
#else
  count == kLanes ? store(v, p) : store_part(v, p, count);
#endif
}

/// A Span is a whole vector's worth of a row, or the `count` lanes left at its end.
template <bool kWhole>
struct Span {
  int64_t start;
  int64_t count;

  ONWARD_INLINE Vec get(const float* row) const {
    return kWhole ? load(row + start) : load_first(row + start, count);
  }
  ONWARD_INLINE void put(Vec v, float* row) const {
    kWhole ? store(v, row + start) : store_first(v, row + start, count);
  }
  /// Returns `v`, with `filler` in the lanes past the row's end.
  ONWARD_INLINE Vec or_else(Vec v, Vec filler) const {
    return kWhole ? v : hn::IfThenElse(hn::FirstN(kTag, count), v, filler);
  }
};

/// Calls `body(span)` along a row, from `start` to `length`.
template <class Body>
ONWARD_INLINE void for_each_span(int64_t length, const Body& body, int64_t start = 0) {
  for (; start + kLanes <= length; start += kLanes) body(Span<true>{start, kLanes});
  if (start < length) body(Span<false>{start, length - start});
}

// These pass a NaN in `x` through, as x86 does by itself.

template <class V>
ONWARD_INLINE V at_least(V x, V bound) {
  if constexpr (HWY_ARCH_X86 && kLanes > 1) return hn::Max(bound, x);
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
}
template <class V>
ONWARD_INLINE V at_most(V x, V bound) {
  if constexpr (HWY_ARCH_X86 && kLanes > 1) return hn::Min(bound, x);
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
}
ONWARD_INLINE Vec clamp(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }

/// A NaN on either side gives NaN.
template <Operator kOperator, class V>
ONWARD_INLINE V apply(V a, V b) {
  if constexpr (kOperator == Operator::kAdd) return a + b;
  if constexpr (kOperator == Operator::kSub) return a - b;
  if constexpr (kOperator == Operator::kMul) return a * b;
  if constexpr (kOperator == Operator::kDiv) return a / b;
  if constexpr (kOperator == Operator::kMax) return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
  if constexpr (kOperator == Operator::kMin) return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
  if constexpr (kOperator == Operator::kLess) return hn::IfThenElseZero(hn::Lt(a, b), splat(1));
  if constexpr (kOperator == Operator::kLessOrEqual)
    return hn::IfThenElseZero(hn::Le(a, b), splat(1));
  if constexpr (kOperator == Operator::kEqual) return hn::IfThenElseZero(hn::Eq(a, b), splat(1));
  if constexpr (kOperator == Operator::kSlope) return hn::IfThenElse(hn::Lt(a, splat(0)), a * b, a);
}

ONWARD_INLINE float sum_of(Vec v) { return hn::GetLane(hn::SumOfLanes(kTag, v)); }
/// May pass over a NaN.
ONWARD_INLINE float max_of(Vec v) { return hn::GetLane(hn::MaxOfLanes(kTag, v)); }

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
