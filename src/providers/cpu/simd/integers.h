// Vectors of 32-bit integers, and moving them to and from bytes.
#pragma once

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

using IntTag = hn::Rebind<int32_t, Tag>;
using IntVec = hn::Vec<IntTag>;
constexpr IntTag kIntTag;
constexpr hn::Rebind<uint8_t, Tag> kByteTag;

ONWARD_INLINE IntVec splat_int(int32_t x) { return hn::Set(kIntTag, x); }
ONWARD_INLINE IntVec load(const int32_t* p) { return hn::LoadU(kIntTag, p); }
ONWARD_INLINE void store(IntVec v, int32_t* p) { hn::StoreU(v, kIntTag, p); }

/// `count` unsigned bytes, from 1 to a lane each, and zeros.
ONWARD_INLINE IntVec load_bytes(const uint8_t* p, int64_t count) {
  if (count == kLanes) return hn::PromoteTo(kIntTag, hn::LoadU(kByteTag, p));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kIntTag, hn::MaskedLoad(hn::FirstN(kByteTag, count), kByteTag, p));
#else
  uint8_t lanes[kLanes] = {};
  __builtin_memcpy(lanes, p, count);
  return hn::PromoteTo(kIntTag, hn::LoadU(kByteTag, lanes));
#endif
}

/// The first `count` lanes, each of which is from 0 to 255.
ONWARD_INLINE void store_bytes(IntVec v, uint8_t* p, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  // One instruction, where Highway takes four.
  _mm_mask_storeu_epi8(p, hn::FirstN(kIntTag, count).raw,
                       _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw));
#else
  if (count == kLanes) return hn::StoreU(hn::DemoteTo(kByteTag, v), kByteTag, p);
  uint8_t lanes[kLanes];
  hn::StoreU(hn::DemoteTo(kByteTag, v), kByteTag, lanes);
  __builtin_memcpy(p, lanes, count);
#endif
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
