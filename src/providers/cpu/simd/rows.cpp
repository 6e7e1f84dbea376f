// Kernels that reduce along a row: softmax, norms and plain reductions.

#include "providers/cpu/simd/fold.h"
#include "providers/cpu/simd/rare_math.h"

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

void log_softmax(const float* x, float* y, int64_t rows, int64_t length) {
  // The rows of a group take their logarithms together.
  for (; rows > 0; rows -= kLanes, x += kLanes * length, y += kLanes * length) {
    const int64_t group = least(rows, kLanes);
    float tops[kLanes];
    float offsets[kLanes] = {};
    for (int64_t r = 0; r < group; ++r)
      tops[r] = max_over(length, [&](auto span) { return span.get(x + r * length); });
    const auto shifted = [&](int64_t r, auto span) {
      return span.get(x + r * length) - splat(tops[r]);
    };
    for (int64_t r = 0; r < group; ++r) {
      // The largest term, which is 1, is left out of the sum, so that it does not absorb the small
      // ones.
      Vec ties = splat(0);
      const float rest = sum_over(length, [&](auto span) {
        const Vec score = span.or_else(shifted(r, span), splat(-1));
        const auto is_top = hn::Eq(score, splat(0));
        ties = ties + hn::IfThenElseZero(is_top, splat(1));
        return hn::IfThenZeroElse(is_top, exp_or_zero(score));
      });
      offsets[r] = rest + (sum_of(ties) - 1);
    }
    store(log1p(load(offsets)), offsets);
    for (int64_t r = 0; r < group; ++r) {
      for_each_span(length, [&, offset = splat(offsets[r])](auto span) {
        span.put(shifted(r, span) - offset, y + r * length);
      });
    }
  }
}

void softmax(const float* x, float* y, int64_t rows, int64_t length, bool logarithm) {
  if (logarithm) return log_softmax(x, y, rows, length);
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const float top = max_over(length, [&](auto span) { return span.get(x); });
    const Vec factor = splat(1 / exponentiate(x, y, length, top));
    for_each_span(length, [&](auto span) { span.put(span.get(y) * factor, y); });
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

/// Four rows go together, and share the work of folding their lanes.
template <Operator kOperator>
void reduce_rows_with(const float* x, int64_t rows, int64_t length, float* y) {
  constexpr int64_t kMaxShortRow = 16 * kLanes;
  const auto combine = [](auto a, auto b) { return apply<kOperator>(a, b); };
  const Vec identity = splat(kIdentity<kOperator>);
  for (; rows > 0; rows -= 4, x += 4 * length, y += 4) {
    Vec totals[4] = {identity, identity, identity, identity};
    if (length <= kMaxShortRow) {
      for_each_span(length, [&](auto span) {
        ONWARD_UNROLL for (int r = 0; r < 4; ++r) {
          totals[r] =
              combine(totals[r], span.or_else(span.get(x + least(r, rows - 1) * length), identity));
        }
      });
    } else {
      Vec own[4] = {identity, identity, identity, identity};
      for (int64_t r = 0; r < least(rows, 4); ++r)
        own[r] =
            fold(length, identity, combine, [&](auto span) { return span.get(x + r * length); });
      ONWARD_UNROLL for (int r = 0; r < 4; ++r) totals[r] = own[r];
    }
    float last[4];
    fold_lanes(totals, combine, rows >= 4 ? y : last);
    if (rows < 4) __builtin_memcpy(y, last, rows * sizeof(float));
  }
}

void reduce_rows(Operator op, const float* x, int64_t rows, int64_t length, float* y) {
  if (op == Operator::kAdd) return reduce_rows_with<Operator::kAdd>(x, rows, length, y);
  if (op == Operator::kMax) return reduce_rows_with<Operator::kMax>(x, rows, length, y);
  reduce_rows_with<Operator::kMin>(x, rows, length, y);
}

template <Operator kOperator>
void reduce_columns_with(const float* x, int64_t stride, int64_t rows, int64_t columns, float* y) {
  // Long rows are read a few at a time, which the cache can hold. A sum needs its longer pieces.
  const int64_t piece = kOperator != Operator::kAdd && stride >= 256 ? 9 : kPiece;
  for (int64_t first = 0; first < rows; first += piece) {
    const int64_t last = least(rows, first + piece);
    for_each_span(columns, [&](auto span) {
      const auto join = [](Vec a, Vec b) { return apply<kOperator>(a, b); };
      const auto at = [&](int64_t row) { return span.get(x + row * stride); };
      Vec total = at(first);
      int64_t row = first + 1;
      // Four rows are joined apart from the total, which would otherwise make each wait.
      for (; row + 4 <= last; row += 4)
        total = join(total, join(join(at(row), at(row + 1)), join(at(row + 2), at(row + 3))));
      for (; row < last; ++row) total = join(total, at(row));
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
  table.reduce_rows = reduce_rows;
  table.reduce_columns = reduce_columns;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
