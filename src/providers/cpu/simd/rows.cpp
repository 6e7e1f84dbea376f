// Kernels that reduce along a row: softmax, norms and plain reductions.

#include "providers/cpu/simd/fold.h"
#include "providers/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// May pass over a NaN, which then shows in the exponentials.
template <class Term>
ONWARD_INLINE float max_over(int64_t length, const Term& term) {
  return max_of(fold(
      length, splat(-kInfinity), [](Vec a, Vec b) { return hn::Max(a, b); }, term));
}

/// Stores exp(x - top) in y, and returns the sum.
ONWARD_INLINE float exponentiate(const float* x, float* y, int64_t length, float top) {
  const Vec shift = splat(top);
  return sum_over(length, [&](auto span) {
    const Vec e = exp_or_zero(span.get(x) - shift);
    span.put(e, y);
    return e;
  });
}

void softmax(const float* x, float* y, int64_t rows, int64_t length, bool logarithm) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const float top = max_over(length, [&](auto span) { return span.get(x); });
    if (logarithm) {
      const auto shifted = [&](auto span) { return span.get(x) - splat(top); };
      // The largest term, which is 1, is left out of the sum, so that it does not absorb the small
      // ones.
      const auto is_top = [&](auto span) { return hn::Eq(shifted(span), splat(0)); };
      const float tops =
          sum_over(length, [&](auto span) { return hn::IfThenElseZero(is_top(span), splat(1)); });
      const float rest = sum_over(length, [&](auto span) {
        return hn::IfThenZeroElse(is_top(span), exp_or_zero(shifted(span)));
      });
      const Vec offset = splat(__builtin_log1pf(rest + (tops - 1)));
      for_each_span(length, [&](auto span) { span.put(shifted(span) - offset, y); });
    } else {
      const Vec factor = splat(1 / exponentiate(x, y, length, top));
      for_each_span(length, [&](auto span) { span.put(span.get(y) * factor, y); });
    }
  }
}

// The variance is taken about the mean, in a second pass, so that it does not cancel. Each pass
// goes over a few rows before the next starts, so that one row's sum across lanes overlaps the next
// row.
void normalize(const Norm& norm, const float* x, float* y, int64_t rows) {
  constexpr int64_t kMaxGroup = 8;
  const int64_t length = norm.length;
  const auto count = static_cast<float>(length);
  const float* scale = norm.scale;
  const float* bias = norm.bias;
  const int64_t most = least(kMaxGroup, 1 + 2048 / length);
  for (; rows > 0; rows -= most, x += most * length, y += most * length) {
    const int64_t group = least(most, rows);
    float means[kMaxGroup] = {};
    float factors[kMaxGroup];
    for (int64_t r = 0; norm.centres && r < group; ++r) {
      means[r] = sum_over(length, [&](auto span) { return span.get(x + r * length); }) / count;
    }
    for (int64_t r = 0; r < group; ++r) {
      const float squares = sum_over(length, [&, mean = splat(means[r])](auto span) {
        const Vec centred = span.get(x + r * length) - mean;
        return centred * centred;
      });
      factors[r] = 1 / __builtin_sqrtf(squares / count + norm.epsilon);
    }
    for (int64_t r = 0; r < group; ++r) {
      for_each_span(length, [&, mean = splat(means[r]), factor = splat(factors[r])](auto span) {
        const Vec unit = (span.get(x + r * length) - mean) * factor;
        span.put(hn::MulAdd(unit, span.get(scale), bias ? span.get(bias) : splat(0)),
                 y + r * length);
      });
    }
  }
}

template <Operator kOperator>
constexpr float kIdentity = kOperator == Operator::kAdd   ? 0
                            : kOperator == Operator::kMax ? -kInfinity
                                                          : kInfinity;

template <Operator kOperator>
float reduce_with(const float* x, int64_t count) {
  const Vec lanes = fold(
      count, splat(kIdentity<kOperator>), [](Vec a, Vec b) { return apply<kOperator>(a, b); },
      [&](auto span) { return span.get(x); });
  if constexpr (kOperator == Operator::kAdd) return sum_of(lanes);
  if (!hn::AllFalse(kTag, hn::IsNaN(lanes))) return __builtin_nanf("");
  return kOperator == Operator::kMax ? max_of(lanes) : -max_of(hn::Neg(lanes));
}

float reduce(Operator op, const float* x, int64_t count) {
  if (op == Operator::kAdd) return reduce_with<Operator::kAdd>(x, count);
  if (op == Operator::kMax) return reduce_with<Operator::kMax>(x, count);
  return reduce_with<Operator::kMin>(x, count);
}

template <Operator kOperator>
void reduce_columns_with(const float* x, int64_t stride, int64_t rows, int64_t columns, float* y) {
  for (int64_t first = 0; first < rows; first += kPiece) {
    const int64_t last = least(rows, first + kPiece);
    for_each_span(columns, [&](auto span) {
      Vec total = span.get(x + first * stride);
      for (int64_t row = first + 1; row < last; ++row) {
        total = apply<kOperator>(total, span.get(x + row * stride));
      }
      span.put(first == 0 ? total : apply<kOperator>(span.get(y), total), y);
    });
  }
}

void reduce_columns(Operator op, const float* x, int64_t stride, int64_t rows, int64_t columns,
                    float* y) {
  if (op == Operator::kAdd) return reduce_columns_with<Operator::kAdd>(x, stride, rows, columns, y);
  if (op == Operator::kMax) return reduce_columns_with<Operator::kMax>(x, stride, rows, columns, y);
  reduce_columns_with<Operator::kMin>(x, stride, rows, columns, y);
}

}  // namespace

void add_rows(Kernels& table) {
  table.softmax = softmax;
  table.normalize = normalize;
  table.reduce = reduce;
  table.reduce_columns = reduce_columns;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
