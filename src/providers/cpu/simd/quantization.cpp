// Between float32 and integer codes of a byte or less.

#include "providers/cpu/simd/integers.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// Calls `body(span, scales, zero points)` along a row.
template <class Body>
ONWARD_INLINE void for_each_coded_span(const Coding& coding, int64_t count, const Body& body) {
  const float* scales = coding.scale;
  const float* zeros = coding.zero;
  if (coding.step != 0) {
    return for_each_span(count, [&](auto span) { body(span, span.get(scales), span.get(zeros)); });
  }
  const Vec scale = splat(*scales);
  const Vec zero = splat(*zeros);
  for_each_span(count, [&](auto span) { body(span, scale, zero); });
}

constexpr int sign_bit(const Coding& coding) {
  return coding.is_signed ? 1 << (coding.bits - 1) : 0;
}

/// Stores `count` codes, from what `steps(span)` gives.
template <class Steps>
ONWARD_INLINE void put_steps(const Coder coder, uint8_t* codes, int64_t count, const Steps& steps) {
  // Making steps and storing them are each a long chain, so they take turns over a block.
  constexpr int kBlockPanels = 8 / kPanelVectors;
  int64_t start = 0;
  for (; start + 8 * kLanes <= count; start += 8 * kLanes) {
    Vec block[kBlockPanels][kPanelVectors];
    ONWARD_UNROLL for (int v = 0; v < 8; ++v) block[v / kPanelVectors][v % kPanelVectors] =
        steps(Span<true>{start + v * kLanes, kLanes});
    ONWARD_UNROLL for (int i = 0; i < kBlockPanels; ++i)
        coder.put(block[i], codes + start + i * kPanelVectors * kLanes);
  }
  for_each_span(
      count, [&](auto span) { coder.put(steps(span), codes + span.start, span.count); }, start);
}

void quantize(const Coding& coding, const float* x, uint8_t* codes, int64_t count) {
  if (coding.bits == 8 && coding.step == 0) {
    return put_steps(Coder({1, *coding.zero, coding.is_signed}), codes, count,
                     [x, scale = splat(*coding.scale)](auto span) { return span.get(x) / scale; });
  }
  const int all_bits = (1 << coding.bits) - 1;
  const IntVec mask = splat_int(all_bits);
  const Vec low = splat(static_cast<float>(-sign_bit(coding)));
  const Vec high = splat(static_cast<float>(all_bits - sign_bit(coding)));
  // A sum with this has no bits below the point, so it rounds to the nearest integer, ties to even.
  // Its lowest bits are then that integer's.
  const Vec rounder = splat(0x1.8p23F);
  for_each_coded_span(coding, count, [=](auto span, Vec scale, Vec zero) {
    // The quotient is the bound here, so that a NaN becomes the lowest code, as in onnxruntime.
    const Vec steps = at_most(at_least(low - zero, span.get(x) / scale), high - zero);
    const IntVec code = hn::BitCast(kIntTag, (steps + rounder) + zero);
    store_bytes(hn::And(code, mask), codes + span.start, span.count);
  });
}

void dequantize(const Coding& coding, const uint8_t* codes, float* y, int64_t count) {
  const IntVec mask = splat_int((1 << coding.bits) - 1);
  const IntVec sign = splat_int(sign_bit(coding));
  for_each_coded_span(coding, count, [=](auto span, Vec scale, Vec zero) {
    const IntVec bits = hn::And(load_bytes(codes + span.start, span.count), mask);
    span.put((hn::ConvertTo(kTag, hn::Xor(bits, sign) - sign) - zero) * scale, y);
  });
}

template <Operator kOperator>
void combine_codes_with(const ByteCoding* codings, const uint8_t* a, const uint8_t* b, uint8_t* y,
                        int64_t count) {
  const auto numbers = [](const ByteCoding& coding, const uint8_t* codes) {
    return [codes, coder = Coder(coding), scale = splat(coding.scale)](auto span) {
      return coder.steps_of(load_bytes(codes + span.start, span.count)) * scale;
    };
  };
  put_steps(Coder(codings[2]), y, count,
            [left = numbers(codings[0], a), right = numbers(codings[1], b),
             scale = splat(codings[2].scale)](auto span) {
              return apply<kOperator>(left(span), right(span)) / scale;
            });
}

void combine_codes(Operator op, const ByteCoding* codings, const uint8_t* a, const uint8_t* b,
                   uint8_t* y, int64_t count) {
  (op == Operator::kAdd ? combine_codes_with<Operator::kAdd>
                        : combine_codes_with<Operator::kMul>)(codings, a, b, y, count);
}

Interval interval(const float* x, int64_t count) {
  constexpr int kChains = 4;
  Vec low[kChains];
  Vec high[kChains];
  ONWARD_UNROLL for (int i = 0; i < kChains; ++i) low[i] = high[i] = splat(0);
  const auto include = [&](int chain, Vec v) {
    low[chain] = at_most(low[chain], v);
    high[chain] = at_least(high[chain], v);
  };
  int64_t start = 0;
  for (; start + kChains * kLanes <= count; start += kChains * kLanes) {
    ONWARD_UNROLL for (int i = 0; i < kChains; ++i) include(i, load(x + start + i * kLanes));
  }
  for_each_span(
      count, [&](auto span) { include(0, span.get(x)); }, start);
  ONWARD_UNROLL for (int i = 1; i < kChains; ++i) {
    include(0, low[i]);
    include(0, high[i]);
  }
  return {-max_of(hn::Neg(low[0])), max_of(high[0])};
}

}  // namespace

void add_quantization(Kernels& table) {
  table.quantize = quantize;
  table.dequantize = dequantize;
  table.combine_codes = combine_codes;
  table.interval = interval;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
