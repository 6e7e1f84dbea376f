// The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3). Vectors run along the channels.

#include "providers/cpu/simd/images.h"
#include "providers/cpu/simd/squares.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// Interpolates at 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kOutputs = 2;
  static constexpr int kPoints = 4;

  static ONWARD_INLINE void filter(const Vec (&g)[3], Vec (&u)[4]) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    u[3] = g[2];
  }
  static ONWARD_INLINE void taps(const Vec (&u)[4], Vec (&g)[3]) {
    g[0] = u[0];
    g[1] = u[1] - u[2];
    g[2] = u[3];
  }
  static ONWARD_INLINE void input(const Vec (&d)[4], Vec (&v)[4]) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }
  static ONWARD_INLINE void output(const Vec (&m)[4], Vec (&y)[2]) {
    y[0] = m[0] + (m[1] + m[2]);
    y[1] = m[3] + (m[1] - m[2]);
  }
  static ONWARD_INLINE void output_gradient(const Vec (&y)[2], Vec (&m)[4]) {
    m[0] = y[0];
    m[1] = y[0] + y[1];
    m[2] = y[0] - y[1];
    m[3] = y[1];
  }
  static ONWARD_INLINE void filter_gradient(const Vec (&u)[4], Vec (&g)[3]) {
    g[0] = hn::MulAdd(u[1] + u[2], splat(0.5F), u[0]);
    g[1] = (u[1] - u[2]) * splat(0.5F);
    g[2] = hn::MulAdd(u[1] + u[2], splat(0.5F), u[3]);
  }
};

/// Interpolates at 0, a, -a, b, -b and infinity. With a and b nearly reciprocal, the rounding error
/// is a fraction of that with the textbook's 1 and 2. Their powers are exact in float32.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = 6;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAa = kA * kA;
  static constexpr float kBb = kB * kB;

  static ONWARD_INLINE void filter(const Vec (&g)[3], Vec (&u)[6]) {
    const auto at = [&](float point, float other_squared) {
      const Vec value = hn::MulAdd(hn::MulAdd(g[2], splat(point), g[1]), splat(point), g[0]);
      return value * splat(1 / (2 * point * point * (point * point - other_squared)));
    };
    u[0] = g[0] * splat(1 / (kAa * kBb));
    u[1] = at(kA, kBb);
    u[2] = at(-kA, kBb);
    u[3] = at(kB, kAa);
    u[4] = at(-kB, kAa);
    u[5] = g[2];
  }
  static ONWARD_INLINE void taps(const Vec (&u)[6], Vec (&g)[3]) {
    g[0] = u[0] * splat(kAa * kBb);
    g[1] = (u[1] - u[2]) * splat(kA * (kAa - kBb));
    g[2] = u[5];
  }
  static ONWARD_INLINE void input(const Vec (&d)[6], Vec (&v)[6]) {
    const auto end = [&](int i) {
      return hn::MulAdd(splat(kAa * kBb), d[i],
                        hn::NegMulAdd(splat(kAa + kBb), d[i + 2], d[i + 4]));
    };
    const auto pair = [&](int i, float point, float other_squared) {
      const Vec even = hn::NegMulAdd(splat(other_squared), d[2], d[4]);
      const Vec odd = hn::NegMulAdd(splat(other_squared), d[1], d[3]);
      v[i] = hn::MulAdd(splat(point), odd, even);
      v[i + 1] = hn::NegMulAdd(splat(point), odd, even);
    };
    v[0] = end(0);
    pair(1, kA, kBb);
    pair(3, kB, kAa);
    v[5] = end(1);
  }
  static ONWARD_INLINE void output(const Vec (&m)[6], Vec (&y)[4]) {
    const Vec even[2] = {m[1] + m[2], m[3] + m[4]};
    const Vec odd[2] = {m[1] - m[2], m[3] - m[4]};
    y[0] = m[0] + (even[0] + even[1]);
    y[1] = hn::MulAdd(splat(kA), odd[0], splat(kB) * odd[1]);
    y[2] = hn::MulAdd(splat(kAa), even[0], splat(kBb) * even[1]);
    y[3] = hn::MulAdd(splat(kAa * kA), odd[0], hn::MulAdd(splat(kBb * kB), odd[1], m[5]));
  }
  static ONWARD_INLINE void output_gradient(const Vec (&y)[4], Vec (&m)[6]) {
    const auto pair = [&](int i, float point) {
      const Vec even = hn::MulAdd(splat(point * point), y[2], y[0]);
      const Vec odd = hn::MulAdd(splat(point * point), y[3], y[1]);
      m[i] = hn::MulAdd(splat(point), odd, even);
      m[i + 1] = hn::NegMulAdd(splat(point), odd, even);
    };
    m[0] = y[0];
    pair(1, kA);
    pair(3, kB);
    m[5] = y[3];
  }
  static ONWARD_INLINE void filter_gradient(const Vec (&u)[6], Vec (&g)[3]) {
    constexpr float kOfA = 1 / (2 * kAa * (kAa - kBb));
    constexpr float kOfB = 1 / (2 * kBb * (kBb - kAa));
    const Vec even[2] = {(u[1] + u[2]) * splat(kOfA), (u[3] + u[4]) * splat(kOfB)};
    g[0] = hn::MulAdd(u[0], splat(1 / (kAa * kBb)), even[0] + even[1]);
    g[1] = hn::MulAdd(u[1] - u[2], splat(kA * kOfA), (u[3] - u[4]) * splat(kB * kOfB));
    g[2] = hn::MulAdd(splat(kAa), even[0], hn::MulAdd(splat(kBb), even[1], u[5]));
  }
};

template <class F>
void transform_filters(const float* taps, int64_t count, float* target) {
  for (int64_t i = 0; i < count; i += kLanes) {
    transform_square<3, F::kPoints, F::filter>(
        [&](int row, int column) { return load(taps + (3 * row + column) * count + i); },
        [&](int row, int column, Vec u) {
          store(u, target + (F::kPoints * row + column) * count + i);
        });
  }
}

template <class F>
void recover_taps(const float* points, int64_t count, float* target) {
  // The two transforms leave less than this share of a filter's largest tap in one that was 0.
  constexpr float kResidue = 2e-6F;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec taps[9];
    transform_square<F::kPoints, 3, F::taps>(
        [&](int row, int column) { return load(points + (F::kPoints * row + column) * count + i); },
        [&](int row, int column, Vec g) { taps[3 * row + column] = g; });
    Vec largest = splat(0);
    for (const Vec& tap : taps) largest = hn::Max(largest, hn::Abs(tap));
    for (int k = 0; k < 9; ++k) {
      const auto is_residue = hn::Lt(hn::Abs(taps[k]), largest * splat(kResidue));
      store(hn::IfThenZeroElse(is_residue, taps[k]), target + k * count + i);
    }
  }
}

template <class F>
void transform_filter_gradient(const float* points, int64_t stride, int64_t count, float* taps) {
  for_each_span(count, [&](auto span) {
    transform_square<F::kPoints, 3, F::filter_gradient>(
        [&](int row, int column) {
          return span.get(points + (F::kPoints * row + column) * stride);
        },
        [&](int row, int column, Vec g) { span.put(g, taps + (3 * row + column) * count); });
  });
}

template <int kFrom, int kTo, void (*kTransform)(const Vec (&)[kFrom], Vec (&)[kTo])>
void transform_pixels(const float* const* pixels, int64_t channels, float* target, int64_t stride) {
  for_each_span(channels, [&](auto span) {
    float* next = target + span.start;
    transform_square<kFrom, kTo, kTransform>(
        [&](int row, int column) { return span.get(pixels[kFrom * row + column]); },
        [&](int, int, Vec v) {
          store(v, next);
          next += stride;
        });
  });
}

/// Each output of a tile is a sum over all its points, so its rounding error grows with those, and
/// not with its own window. One input that dwarfs its neighbours, as a no-data marker does, would
/// spoil outputs that never read it. A pixel is trusted if its largest output is at least this
/// share of the points' norm, which keeps its error below a thousandth of that output. The
/// activations of trained networks pass with a wide margin.
constexpr float kLeastShareOfPoints = 1.0F / 256;

template <int kOutputs>
using OutputTile = Vec[kPanelVectors][kOutputs][kOutputs];

/// `squares` holds sums of the squares of the points. A NaN or an infinity there fails the tile.
template <int kOutputs>
ONWARD_INLINE bool is_accurate(const OutputTile<kOutputs>& tile, Vec squares,
                               const WinogradOutput& t) {
  if (!hn::AllTrue(kTag, hn::Lt(squares, splat(kInfinity)))) return false;
  const Vec least = hn::Sqrt(hn::MaxOfLanes(kTag, squares)) * splat(kLeastShareOfPoints);
  for (int64_t row = 0; row < t.rows; ++row) {
    for (int64_t column = 0; column < t.columns; ++column) {
      int64_t v = 0;
      while (hn::AllTrue(kTag, hn::Lt(hn::Abs(tile[v][row][column]), least))) {
        if (++v * kLanes >= t.filters) return false;
      }
    }
  }
  return true;
}

template <class F>
bool transform_output(const WinogradOutput& given) {
  const WinogradOutput t = given;  // The stores below cannot change a copy.
  // Nothing is written until the tile has passed, because the addend may lie where the result goes.
  OutputTile<F::kOutputs> tile;
  Vec squares[2] = {splat(0), splat(0)};
  for_each_span(t.filters, [&](auto span) {
    const Vec bias = t.bias != nullptr ? span.get(t.bias) : splat(0);
    transform_square<F::kPoints, F::kOutputs, F::output>(
        [&](int row, int column) {
          const Vec point = load(t.sums + (F::kPoints * row + column) * t.stride + span.start);
          squares[row % 2] = hn::MulAdd(point, point, squares[row % 2]);
          return point;
        },
        [&](int row, int column, Vec y) { tile[span.start / kLanes][row][column] = y + bias; });
  });
  if (!is_accurate<F::kOutputs>(tile, squares[0] + squares[1], t)) return false;

  const bool clamps = t.activation.function == Function::kClamp;
  const Vec low = splat(clamps ? t.activation.a : -kInfinity);
  const Vec high = splat(clamps ? t.activation.b : kInfinity);
  for (int64_t row = 0; row < t.rows; ++row) {
    for (int64_t column = 0; column < t.columns; ++column) {
      const int64_t at = row * t.row_stride + column * t.pixel_stride;
      for_each_span(t.filters, [&](auto span) {
        Vec y = tile[span.start / kLanes][row][column];
        if (t.addend != nullptr) y = y + span.get(t.addend + at);
        span.put(clamp(y, low, high), t.y + at);
      });
    }
  }
  for (int64_t row = 0; t.activation.function > Function::kClamp && row < t.rows; ++row) {
    activate_block(t.activation, t.y + row * t.row_stride, t.pixel_stride, t.columns, t.filters);
  }
  return true;
}

template <class F>
constexpr WinogradKernels kKernels = {transform_filters<F>,
                                      recover_taps<F>,
                                      transform_pixels<F::kPoints, F::kPoints, F::input>,
                                      transform_output<F>,
                                      transform_pixels<F::kOutputs, F::kPoints, F::output_gradient>,
                                      transform_filter_gradient<F>};

}  // namespace

void add_winograd(Kernels& table) {
  table.winograd2 = kKernels<TwoOutputs>;
  table.winograd4 = kKernels<FourOutputs>;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
