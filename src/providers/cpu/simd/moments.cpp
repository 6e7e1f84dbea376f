// The two halves of a norm over groups of channels: finding moments, and standardizing.

#include "providers/cpu/simd/fold.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

// The squares are taken about the mean, in a second pass, so that they do not cancel.

void row_moments(const float* x, int64_t rows, int64_t columns, Moments* moments) {
  for (int64_t row = 0; row < rows; ++row, x += columns) {
    const float mean =
        sum_over(columns, [&](auto span) { return span.get(x); }) / static_cast<float>(columns);
    moments[row] = {mean, sum_over(columns, [&](auto span) {
                      const Vec centred = span.get(x) - splat(mean);
                      return centred * centred;
                    })};
  }
}

/// Sums `term(row)` over the rows, in four chains that hide the latency.
template <class Term>
ONWARD_INLINE Vec sum_down(int64_t rows, const Term& term) {
  Vec chains[4] = {splat(0), splat(0), splat(0), splat(0)};
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    ONWARD_UNROLL for (int k = 0; k < 4; ++k) chains[k] = chains[k] + term(row + k);
  }
  for (; row < rows; ++row) chains[0] = chains[0] + term(row);
  return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

void column_moments(const float* x, int64_t rows, int64_t columns, Moments* moments) {
  for_each_span(columns, [&](auto span) {
    const auto at = [&](int64_t row) { return span.get(x + row * columns); };
    const Vec mean = sum_down(rows, at) / splat(static_cast<float>(rows));
    float lanes[2][kLanes];
    store(mean, lanes[0]);
    store(sum_down(rows, [&](int64_t row) { return (at(row) - mean) * (at(row) - mean); }),
          lanes[1]);
    for (int64_t i = 0; i < span.count; ++i) moments[span.start + i] = {lanes[0][i], lanes[1][i]};
  });
}

void standardize(const Standardization& given, const float* x, float* y, int64_t rows,
                 int64_t columns) {
  const Standardization s = given;  // The stores cannot change this copy.
  for (int64_t row = 0; row < rows; ++row) {
    const auto each = [&](const auto& get) {
      for_each_span(columns, [&](auto span) {
        const Vec centred = span.get(x + row * columns) - get(span, 0);
        span.put(hn::MulAdd(centred, get(span, 1), get(span, 2)), y + row * columns);
      });
    };
    if (s.is_by_column) {
      const float* const vectors[] = {s.mean, s.factor, s.bias};
      each([&](auto span, int i) { return span.get(vectors[i]); });
    } else {
      const Vec numbers[] = {splat(s.mean[row]), splat(s.factor[row]), splat(s.bias[row])};
      each([&](auto, int i) { return numbers[i]; });
    }
  }
  if (s.activation.function != Function::kIdentity)
    activate_block(s.activation, y, 0, 1, rows * columns);
}

}  // namespace

void add_moments(Kernels& table) {
  table.row_moments = row_moments;
  table.column_moments = column_moments;
  table.standardize = standardize;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
