// Depthwise convolution and pooling. Vectors run along the channels, or along a line of pixels.

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// For `kPixels` pixels at once, computes result = finish(step(... step(start, tap 0) ..., tap n)).
/// `tap(span, t)` gives the step for tap t, so that its weights are loaded once for all the pixels.
template <int kPixels, class Start, class Tap, class Finish>
ONWARD_INLINE void slide_block(const WindowRun run, int64_t first, const Start& start,
                               const Tap& tap, const Finish& finish) {
  const int64_t step = run.pixel_stride;
  const float* input = static_cast<const float*>(run.input) + first * step;
  float* output = static_cast<float*>(run.output) + first * run.output_stride;
  for_each_span(run.channels, [&](auto span) {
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
      span.put(finish(totals[i]), output + i * run.output_stride);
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

/// Returns the step that multiplies a pixel by one tap's weights.
template <int kGroup, class Part>
ONWARD_INLINE auto weigh_by(Part span, const float* weights, [[maybe_unused]] int64_t channels) {
  if constexpr (kGroup == 1 || kLanes == 1) {
    return [weight = span.get(weights)](Vec total, Vec x) { return hn::MulAdd(x, weight, total); };
  } else {
    Vec rows[kGroup];
    ONWARD_UNROLL for (int c = 0; c < kGroup; ++c) rows[c] = span.get(weights + c * channels);
    // Each channel in turn is spread over the lanes of its group's filters.
    return [=](auto total, auto x) {
#if HWY_TARGET != HWY_SCALAR
      if constexpr (kGroup == 2) {
        total = hn::MulAdd(hn::DupOdd(x), rows[1], hn::MulAdd(hn::DupEven(x), rows[0], total));
      } else {
        total = hn::MulAdd(hn::Broadcast<0>(x), rows[0], total);
        total = hn::MulAdd(hn::Broadcast<1>(x), rows[1], total);
        total = hn::MulAdd(hn::Broadcast<2>(x), rows[2], total);
        total = hn::MulAdd(hn::Broadcast<3>(x), rows[3], total);
      }
#endif
      return total;
    };
  }
}

template <int kGroup>
void convolve_groups(const WindowRun& run, const float* weights, const int64_t* weight_offsets,
                     const float* bias, Vec low, Vec high) {
  slide(
      run, [=](auto span) { return bias != nullptr ? span.get(bias) : splat(0); },
      [=, channels = run.channels](auto span, int64_t t) {
        return weigh_by<kGroup>(span, weights + kGroup * weight_offsets[t], channels);
      },
      [=](Vec total) { return clamp(total, low, high); });
}

void depthwise(const WindowRun& run, int64_t group, const float* weights,
               const int64_t* weight_offsets, const float* bias, Activation activation) {
  const bool clamps = activation.function == Function::kClamp;
  constexpr int kScale = kLanes > 1 ? 2 : 1;  // Plain numbers have no lanes to spread a group over.
  (group == 1   ? convolve_groups<1>
   : group == 2 ? convolve_groups<kScale>
                : convolve_groups<kScale * kScale>)(run, weights, weight_offsets, bias,
                                                    splat(clamps ? activation.a : -kInfinity),
                                                    splat(clamps ? activation.b : kInfinity));
  if (activation.function > Function::kClamp)
    activate_block(activation, static_cast<float*>(run.output), run.output_stride, run.pixels,
                   run.channels);
}

template <Operator kOperator>
ONWARD_INLINE auto apply_tap() {
  return [](Vec total, Vec x) { return apply<kOperator>(total, x); };
}

/// Computes (`start`, if there is one, joined with the taps) * factor.
template <Operator kOperator>
void pool(const WindowRun& run, const float* start, float factor) {
  // A lone large window, as of a global pool, reads a few of its pixels at a time from end to end.
  // Going down all of them for each vector would miss the cache at every step.
  constexpr int64_t kTapsAtOnce = 8;
  const int64_t step = run.pixels == 1 && run.taps > 8 * kTapsAtOnce ? kTapsAtOnce : run.taps;
  const Vec identity = splat(kOperator == Operator::kMax ? -kInfinity : 0);
  WindowRun part = run;
  for (int64_t left = run.taps;; left -= step, part.tap_offsets += step) {
    part.taps = least(step, left);
    const Vec scale = splat(left > step ? 1 : factor);
    slide(
        part, [=](auto span) { return start != nullptr ? span.get(start) : identity; },
        [](auto, int64_t) { return apply_tap<kOperator>(); },
        [=](Vec total) { return kOperator == Operator::kMax ? total : total * scale; });
    if (left <= step) return;
    start = static_cast<const float*>(run.output);
  }
}

void max_pool(const WindowRun& run) { pool<Operator::kMax>(run, nullptr, 1); }

/// Computes a vector of a line from each of `starts`, as `slide_block` does its pixels.
template <int kVectors, class Part, class Tap>
ONWARD_INLINE void slide_vectors(const LineRun& run, Part first, const int64_t (&starts)[kVectors],
                                 Vec start, const Tap& tap) {
  Vec totals[kVectors];
  ONWARD_UNROLL for (Vec& total : totals) total = start;
  for (int64_t t = 0; t < run.taps; ++t) {
    const auto combine = tap(t);
    const float* source = run.input + run.tap_offsets[t];
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] =
        combine(totals[v], first.get(source + starts[v]));
  }
  ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) first.put(totals[v], run.output + starts[v]);
}

/// The last vectors of a line overlap those before them.
template <class Tap>
ONWARD_INLINE void slide_along(const LineRun run, Vec start, const Tap& tap) {
  if (run.count < kLanes) return slide_vectors<1>(run, Span<false>{0, run.count}, {0}, start, tap);
  int64_t i = 0;
  for (; i + 8 * kLanes <= run.count; i += 8 * kLanes) {
    slide_vectors<8>(
        run, Span<true>{i, kLanes},
        {0, kLanes, 2 * kLanes, 3 * kLanes, 4 * kLanes, 5 * kLanes, 6 * kLanes, 7 * kLanes}, start,
        tap);
  }
  for (; i < run.count; i += 4 * kLanes) {
    const auto at = [&](int v) { return least(i + v * kLanes, run.count - kLanes); };
    slide_vectors<4>(run, Span<true>{0, kLanes}, {at(0), at(1), at(2), at(3)}, start, tap);
  }
}

void pool_line(Operator op, const LineRun& run) {
  if (op == Operator::kAdd)
    return slide_along(run, splat(0), [](int64_t) { return apply_tap<Operator::kAdd>(); });
  slide_along(run, splat(-kInfinity), [](int64_t) { return apply_tap<Operator::kMax>(); });
}

void convolve_line(const LineRun& run, const float* weights, int64_t weight_stride, float bias) {
  slide_along(run, splat(bias), [=](int64_t t) {
    return [weight = splat(weights[t * weight_stride])](Vec total, Vec x) {
      return hn::MulAdd(x, weight, total);
    };
  });
}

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

}  // namespace

void add_windows(Kernels& table) {
  table.depthwise = depthwise;
  table.max_pool = max_pool;
  table.max_pool_codes = max_pool_codes;
  table.sum_pool = pool<Operator::kAdd>;
  table.pool_line = pool_line;
  table.convolve_line = convolve_line;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
