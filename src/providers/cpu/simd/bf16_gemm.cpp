// Products of bfloat16 numbers, with float32 sums. Only instruction sets that have them compile
// this file.

#include "providers/cpu/simd/float_tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

// `narrowed` rounds each number of two vectors to the nearest bfloat16, and keeps their order.

#if defined(__AVX512BF16__)

struct Bf16Pairs {
  static ONWARD_INLINE Vec add_products(Vec sums, Vec a, Vec b) {
    return Vec{_mm512_dpbf16_ps(sums.raw, reinterpret_cast<__m512bh>(a.raw),
                                reinterpret_cast<__m512bh>(b.raw))};
  }
};

ONWARD_INLINE Vec narrowed(Vec first, Vec second) {
  return Vec{reinterpret_cast<__m512>(_mm512_cvtne2ps_pbh(second.raw, first.raw))};
}

#else

struct Bf16Pairs {
  static ONWARD_INLINE Vec add_products(Vec sums, Vec a, Vec b) {
    return Vec(vbfdotq_f32(sums.raw, vreinterpretq_bf16_f32(a.raw), vreinterpretq_bf16_f32(b.raw)));
  }
};

ONWARD_INLINE Vec narrowed(Vec first, Vec second) {
  return Vec(
      vreinterpretq_f32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first.raw), second.raw)));
}

#endif

void multiply_bf16_panel(const Panel& p) { multiply_by_tiles<FloatTiles<Bf16Pairs>>(p); }

void narrow(const float* x, int64_t words, float* y) {
  for_each_span(words, [&](auto span) {
    const float* from = x + 2 * span.start;
    const int64_t count = 2 * span.count;
    const Vec second = count > kLanes ? load_first(from + kLanes, count - kLanes) : splat(0);
    span.put(narrowed(load_first(from, least(count, kLanes)), second), y);
  });
}

void pair_rows(const float* x, int64_t pairs, int64_t width, float* y) {
  for (int64_t pair = 0; pair < pairs; ++pair, x += 2 * width, y += width) {
    for (int64_t i = 0; i < width; i += kLanes) {
      float mixed[2 * kLanes];
      hn::StoreInterleaved2(load(x + i), load(x + width + i), kTag, mixed);
      store(narrowed(load(mixed), load(mixed + kLanes)), y + i);
    }
  }
}

}  // namespace

void add_bf16_gemm(Kernels& table) {
  table.bf16 = {{multiply_bf16_panel, FloatTiles<Bf16Pairs>::multiply_row<>}, narrow, pair_rows};
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
