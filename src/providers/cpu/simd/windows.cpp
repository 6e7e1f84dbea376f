// Depthwise convolution and pooling. Vectors run along the channels.

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// For `kPixels` pixels at once, computes result = finish(step(... step(start, tap 0) ..., tap n)).
/// `tap(span, t)` gives the step for tap t, so that its weights are loaded once for all the pixels.
template <int kPixels, class Start, class Tap, class Finish>
ONWARD_INLINE void slide_block(const WindowRun& run, int64_t first, const Start& start,
                               const Tap& tap, const Finish& finish) {
  const int64_t step = run.pixel_stride;
  const int64_t channels = run.channels;
  const float* input = static_cast<const float*>(run.input) + first * step;
  float* output = static_cast<float*>(run.output) + first * channels;
  for_each_span(channels, [&](auto span) {
    Vec totals[kPixels];
    ONWARD_UNROLL for (Vec& total : totals) total = start(span);
    for (int64_t t = 0; t < run.taps; ++t) {
      const auto combine = tap(span, t);
      const float* source = input + run.tap_offsets[t];
      ONWARD_UNROLL for (int i = 0; i < kPixels; ++i) {
        totals[i] = combine(totals[i], span.get(source + i * step));
      }
    }
    ONWARD_UNROLL for (int i = 0; i < kPixels; ++i) {
      span.put(finish(totals[i]), output + i * channels);
    }
  });
}

template <class... Steps>
ONWARD_INLINE void slide(const WindowRun& run, const Steps&... steps) {
  int64_t pixel = 0;
  for (; pixel + 8 <= run.pixels; pixel += 8) slide_block<8>(run, pixel, steps...);
  for (; pixel + 4 <= run.pixels; pixel += 4) slide_block<4>(run, pixel, steps...);
  for (; pixel < run.pixels; ++pixel) slide_block<1>(run, pixel, steps...);
}

void depthwise(const WindowRun& run, const float* weights, const int64_t* weight_offsets,
               const float* bias, Activation activation) {
  const bool clamps = activation.function == Function::kClamp;
  const Vec low = splat(clamps ? activation.a : -kInfinity);
  const Vec high = splat(clamps ? activation.b : kInfinity);
  slide(
      run, [=](auto span) { return bias != nullptr ? span.get(bias) : splat(0); },
      [=](auto span, int64_t t) {
        return [weight = span.get(weights + weight_offsets[t])](Vec total, Vec x) {
          return hn::MulAdd(x, weight, total);
        };
      },
      [=](Vec total) { return clamp(total, low, high); });
  if (activation.function > Function::kClamp) {
    activate_block(activation, static_cast<float*>(run.output), 0, 1, run.pixels * run.channels);
  }
}

template <Operator kOperator>
ONWARD_INLINE void pool(const WindowRun& run, float identity, float factor) {
  slide(
      run, [=](auto) { return splat(identity); },
      [](auto, int64_t) { return [](Vec total, Vec x) { return apply<kOperator>(total, x); }; },
      [=](Vec total) { return total * splat(factor); });
}

void max_pool(const WindowRun& run) { pool<Operator::kMax>(run, -kInfinity, 1); }

template <class Code>
void max_of_codes(const WindowRun& run, Code lowest) {
  constexpr hn::ScalableTag<Code> kCodes;
  constexpr int64_t kCount = hn::MaxLanes(kCodes);
  const auto* input = static_cast<const Code*>(run.input);
  auto* output = static_cast<Code*>(run.output);
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel, input += run.pixel_stride) {
    const auto pool_some = [&](auto tag, int64_t channel) {
      auto best = hn::Set(tag, lowest);
      for (int64_t t = 0; t < run.taps; ++t) {
        best = hn::Max(best, hn::LoadU(tag, input + run.tap_offsets[t] + channel));
      }
      hn::StoreU(best, tag, output + pixel * run.channels + channel);
      return static_cast<int64_t>(hn::MaxLanes(tag));
    };
    int64_t channel = 0;
    while (channel + kCount <= run.channels) channel += pool_some(kCodes, channel);
    while (channel + 8 <= run.channels) channel += pool_some(hn::CappedTag<Code, 8>(), channel);
    while (channel < run.channels) channel += pool_some(hn::CappedTag<Code, 1>(), channel);
  }
}

void max_pool_codes(const WindowRun& run, bool is_signed) {
  is_signed ? max_of_codes<int8_t>(run, INT8_MIN) : max_of_codes<uint8_t>(run, 0);
}

void sum_pool(const WindowRun& run, float factor) { pool<Operator::kAdd>(run, 0, factor); }

}  // namespace

void add_windows(Kernels& table) {
  table.depthwise = depthwise;
  table.max_pool = max_pool;
  table.max_pool_codes = max_pool_codes;
  table.sum_pool = sum_pool;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
