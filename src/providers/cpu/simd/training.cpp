// The parts of a training step that are not matrix products.

#include "providers/cpu/simd/training.h"

#include "ops/random/dropout.h"
#include "providers/cpu/simd/fold.h"
#include "providers/cpu/simd/images.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

void add_column_sums(const ColumnSums& given) {
  /// This many rows are read side by side, while the next are fetched.
  constexpr int64_t kBand = 16;
  const ColumnSums t = given;  // The stores below cannot change a copy.
  for (int64_t first = 0; first < t.rows; first += kBand) {
    const int64_t end = least(first + kBand, t.rows);
    for_each_span(t.columns, [&](auto span) {
      const Vec a_centre = t.a.centre != nullptr ? span.get(t.a.centre) : splat(0);
      const Vec b_centre = t.b.centre != nullptr ? span.get(t.b.centre) : splat(0);
      Vec sums = splat(0);
      Vec products = splat(0);
      for (int64_t row = first; row < end; ++row) {
        __builtin_prefetch(t.a.data + (row + kBand) * t.a.stride + span.start, 0, 2);
        __builtin_prefetch(t.b.data + (row + kBand) * t.b.stride + span.start, 0, 2);
        const Vec a = span.get(t.a.data + row * t.a.stride) - a_centre;
        sums = sums + a;
        products = hn::MulAdd(a, span.get(t.b.data + row * t.b.stride) - b_centre, products);
      }
      if (t.sums != nullptr) span.put(span.get(t.sums) + sums, t.sums);
      span.put(span.get(t.products) + products, t.products);
    });
  }
}

void norm_gradient(const NormGradient& given) {
  NormGradient t = given;
  const auto mean = [&](const auto& term) {
    return sum_over(t.length, term) / static_cast<float>(t.length);
  };
  for (; t.rows > 0; --t.rows, t.dy += t.length, t.x += t.length, t.dx += t.length) {
    const auto g = [&](auto span) { return span.get(t.dy) * span.get(t.scale); };
    const Vec centre = splat(t.centres ? mean([&](auto span) { return span.get(t.x); }) : 0);
    const Vec g_centre = splat(t.centres ? mean(g) : 0);
    const auto centred = [&](auto span) { return span.get(t.x) - centre; };
    const float variance = mean([&](auto span) { return centred(span) * centred(span); });
    const Vec factor = splat(1 / __builtin_sqrtf(variance + t.epsilon));
    const Vec slope = splat(mean([&](auto span) { return g(span) * centred(span); })) * factor;
    for_each_span(t.length, [&](auto span) {
      const Vec dy = span.get(t.dy);
      const Vec unit = centred(span) * factor;
      span.put(hn::NegMulAdd(unit, slope, g(span) - g_centre) * factor, t.dx);
      span.put(hn::MulAdd(dy, unit, span.get(t.dscale)), t.dscale);
      span.put(dy + span.get(t.dbias), t.dbias);
    });
  }
}

void softmax_gradient(const float* y, float* gradient, int64_t rows, int64_t length, float scale) {
  for (; rows > 0; --rows, y += length, gradient += length) {
    const Vec total =
        splat(sum_over(length, [&](auto span) { return span.get(y) * span.get(gradient); }));
    for_each_span(length, [&](auto span) {
      span.put((span.get(gradient) - total) * splat(scale) * span.get(y), gradient);
    });
  }
}

void max_pool_gradient(const WindowRun& given, const float* dy, float* dx) {
  const WindowRun run = given;
  const auto* x = static_cast<const float*>(run.input);
  const auto* y = static_cast<const float*>(run.output);
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    for_each_span(run.channels, [&](auto span) {
      const Vec top = span.get(y + pixel * run.channels);
      Vec unclaimed = span.get(dy + pixel * run.channels);
      for (int64_t t = 0; t < run.taps; ++t) {
        const int64_t at = pixel * run.pixel_stride + run.tap_offsets[t];
        const auto is_top = hn::Eq(span.get(x + at), top);
        span.put(span.get(dx + at) + hn::IfThenElseZero(is_top, unclaimed), dx + at);
        unclaimed = hn::IfThenZeroElse(is_top, unclaimed);
      }
    });
  }
}

void drop(const Dropout& dropout, const Draws& given, const float* x, float* y, int64_t rows,
          int64_t columns) {
  using namespace ops::dropout_hash;
  constexpr hn::RebindToUnsigned<Tag> kWords;
  constexpr hn::RebindToSigned<Tag> kSigned;
  const auto word = [&](uint64_t number) { return hn::Set(kWords, static_cast<uint32_t>(number)); };
  // Not every instruction set compares without a sign.
  const auto ordered = [&](auto words) {
    return hn::BitCast(kSigned, hn::Xor(words, word(1U << 31)));
  };
  const Draws draws = given;
  const uint64_t start = draws.first + dropout.key[0];
  const uint64_t step = static_cast<uint64_t>(draws.column_stride) * kFirst;
  const auto lanes = hn::Iota(kWords, 0) * word(step);
  const auto key = word(dropout.key[1]);
  const auto threshold = ordered(word(dropout.threshold));
  const Vec scale = splat(dropout.scale);
  for (int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
    auto counter = lanes + word((start + row * draws.row_stride) * kFirst);
    for_each_span(columns, [&](auto span) {
      auto h = hn::Xor(hn::Xor(counter, hn::ShiftRight<16>(counter)), key) * word(kSecond);
      h = hn::Xor(h, hn::ShiftRight<15>(h)) * word(kThird);
      const auto is_dropped = hn::RebindMask(kTag, hn::Lt(ordered(h), threshold));
      span.put(hn::IfThenZeroElse(is_dropped, span.get(x) * scale), y);
      counter = counter + word(step * kLanes);
    });
  }
}

float sum_of_squares(const float* x, int64_t count) {
  return sum_over(count, [&](auto span) { return span.get(x) * span.get(x); });
}

/// The moments of a weight that is seldom used decay towards the subnormal numbers, which some
/// CPUs multiply a hundred times more slowly.
ONWARD_INLINE Vec flushed(Vec x) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), splat(1e-33F)), x);
}

void adam(const AdamStep& given, int64_t begin, int64_t end) {
  const AdamStep t = given;
  const auto update = [&](auto span) {
    const Vec old_w = span.get(t.w);
    const Vec g = hn::MulAdd(old_w, splat(t.coupled_decay), span.get(t.g) * splat(t.factor));
    const Vec m = hn::MulAdd(span.get(t.m), splat(t.alpha), g * splat(t.alpha_rest));
    const Vec v = hn::MulAdd(span.get(t.v), splat(t.beta), g * splat(t.beta_rest) * g);
    const Vec deviation = hn::MulAdd(hn::Sqrt(v), splat(t.root_factor), splat(t.epsilon));
    const Vec w = hn::NegMulAdd(splat(t.step), m / deviation, old_w * splat(t.kept));
    span.put(w, t.new_w);
    span.put(flushed(m), t.new_m);
    span.put(flushed(v), t.new_v);
  };
  for_each_span(end, update, begin);
}

}  // namespace

void add_training(Kernels& table) {
  table.training = {add_column_sums, norm_gradient, softmax_gradient, max_pool_gradient, drop,
                    sum_of_squares,  adam};
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
