// Reductions. Each run of neighbouring axes is reduced by one pass over [outer, length, inner].

#include <algorithm>

#include "base/numbers/convert.h"
#include "ops/geometry.h"
#include "ops/reduction/reductions.h"
#include "providers/common/strided_walk.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

struct Pass {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// Lists the passes, last axes first. There is always a pass, if only one that copies.
std::vector<Pass> passes_of(Shape shape, const Ints& axes) {
  std::vector<Pass> passes;
  for (auto axis = axes.rbegin(); axis != axes.rend();) {
    const int64_t end = *axis + 1;
    int64_t begin = *axis;
    while (++axis != axes.rend() && product(shape, *axis + 1, begin) == 1) begin = *axis;
    passes.push_back({product(shape, 0, begin), product(shape, begin, end), product(shape, end)});
    std::fill(shape.begin() + begin, shape.begin() + end, 1);
  }
  if (passes.empty()) passes.push_back({1, 1, product(shape)});
  return passes;
}

/// Reduces `columns` neighbouring columns of `pass.length` rows.
using Columns = std::function<void(const Pass&, const void* x, int64_t columns, void* y)>;

template <class T, class F>
void reduce_columns(const Pass& pass, const void* input, int64_t columns, void* output) {
  const auto* x = static_cast<const T*>(input);
  auto* y = static_cast<T*>(output);
  if (columns == 1) {
    T total = F::template kIdentity<T>;
    for (int64_t row = 0; row < pass.length; ++row) total = F()(total, x[row * pass.inner]);
    *y = total;
    return;
  }
  std::fill_n(y, columns, F::template kIdentity<T>);
  for (int64_t row = 0; row < pass.length; ++row, x += pass.inner) {
    for (int64_t i = 0; i < columns; ++i) y[i] = F()(y[i], x[i]);
  }
}

template <class F>
Columns columns_of(const Setup& s, const Simd& simd, std::optional<simd::Operator> op) {
  if (s.dtype() != DType::kFloat32 || !op || s.size() == 0) {
    return visit_number_or_bool(s.dtype(),
                                []<class T>() -> Columns { return reduce_columns<T, F>; });
  }
  return [&simd, op = *op](const Pass& pass, const void* input, int64_t columns, void* output) {
    const auto* x = static_cast<const float*>(input);
    auto* y = static_cast<float*>(output);
    if (pass.inner > 1) return simd.reduce_columns(op, x, pass.inner, pass.length, columns, y);
    *y = simd.reduce(op, x, pass.length);
  };
}

void run_pass(const Pass& pass, const Columns& reduce, size_t size, const std::byte* x,
              std::byte* y, Team& team) {
  team.for_ranges(pass.outer * pass.inner, 2 + static_cast<double>(pass.length) / 4,
                  [&](int64_t i, int64_t end) {
                    while (i < end) {
                      const int64_t column = i % pass.inner;
                      const int64_t count = std::min(pass.inner - column, end - i);
                      reduce(pass, x + ((i - column) * pass.length + column) * size, count,
                             y + i * size);
                      i += count;
                    }
                  });
}

Ints axes_of(const Setup& s) {
  return s.node.is(ops::kSumToShape) ? ops::broadcast_axes(s.shape(), s.out_shape())
                                     : ops::reduced_axes(s.node, s.ints(1), s.rank());
}

Launch reduce(Setup& s, Columns columns) {
  const std::vector<Pass> passes = passes_of(s.shape(), axes_of(s));
  const size_t size = size_of(s.dtype());
  std::vector<size_t> scratch;
  for (size_t i = 0; i + 1 < passes.size(); ++i) {
    scratch.push_back(s.reserve(passes[i].outer * passes[i].inner * size));
  }
  return [=, columns = std::move(columns)](const Call& call) {
    const std::byte* x = call.in(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      std::byte* y = i < scratch.size() ? call.scratch(scratch[i]) : call.out();
      run_pass(passes[i], columns, size, x, y, call.team());
      x = y;
    }
  };
}

template <class F>
void add_reduction(KernelTable& table, std::string_view name, std::optional<simd::Operator> op) {
  table.add(name, native_numbers_or_bool,
            [op](Setup& s, const Simd& simd) { return reduce(s, columns_of<F>(s, simd, op)); });
}

Launch float_mean(Setup& s, const Simd& simd) {
  const int64_t count = s.out_size();
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [count, terms = s.size() / count,
            sum = reduce(s, columns_of<Plus>(s, simd, simd::Operator::kAdd))](const Call& call) {
      sum(call);
      for (T& y : std::span(call.out<T>(), count)) y /= static_cast<T>(terms);
    };
  });
}

/// A mean of integers always fits their type, but their sum may not, so it is kept in 128 bits.
/// The result is rounded towards zero, and is 0 if there are no terms.
Launch integer_mean(Setup& s) {
  __extension__ using Sum = __int128;
  const ReductionWalks walks = reduction_walks(s.shape(), axes_of(s));
  const auto offset = [](const StridedWalk& walk, int64_t index) {
    int64_t total = 0;
    for (size_t axis = walk.sizes.size(); axis-- > 0; index /= walk.sizes[axis])
      total += index % walk.sizes[axis] * walk.strides[0][axis];
    return total;
  };
  return visit_integer(s.dtype(), [&]<class T>() -> Launch {
    return [offset, rows = walks.rows, terms = walks.terms, count = s.out_size(),
            length = product(walks.terms.sizes)](const Call& call) {
      call.team().for_ranges(count, static_cast<double>(length), [&](int64_t i, int64_t end) {
        for (; i < end; ++i) {
          Sum sum = 0;
          for (int64_t first = 0; first < length; first += terms.sizes.back()) {
            const T* x = call.in<T>(0) + offset(rows, i) + offset(terms, first);
            for (int64_t k = 0; k < terms.sizes.back(); ++k) sum += x[k * terms.strides[0].back()];
          }
          const Sum mean = sum / std::max<int64_t>(length, 1);
          call.out<T>()[i] = static_cast<T>(mean);
        }
      });
    };
  });
}

/// Most of these nodes turn out to have nothing to sum.
Launch sum_to_shape(Setup& s, const Simd& simd) {
  if (s.size() != s.out_size()) return reduce(s, columns_of<Plus>(s, simd, simd::Operator::kAdd));
  s.allow_in_place(0);
  return [dtype = s.dtype(), count = s.size()](const Call& call) {
    copy_elements(dtype, call.in(0), call.out(), count);
  };
}

/// As in numpy, a NaN beats every number.
template <class T>
int64_t best_position(const T* x, const Pass& pass, bool largest, bool prefers_last) {
  const int64_t step = prefers_last ? -1 : 1;
  int64_t best = prefers_last ? pass.length - 1 : 0;
  T top = x[best * pass.inner];
  for (int64_t i = best + step; i >= 0 && i < pass.length && !is_nan(top); i += step) {
    const T value = x[i * pass.inner];
    if (largest ? value <= top : value >= top) continue;
    top = value;
    best = i;
  }
  return best;
}

Launch arg_extreme(Setup& s) {
  const Pass pass = passes_of(s.shape(), {resolve_axis(s.node.integer("axis"), s.rank())})[0];
  const bool largest = s.node.is("ArgMax");
  const bool prefers_last = s.node.flag("select_last_index");
  return visit_number(s.dtype(), [&]<class T>() -> Launch {
    return [=](const Call& call) {
      call.team().for_ranges(
          pass.outer * pass.inner, static_cast<double>(pass.length), [&](int64_t i, int64_t end) {
            for (; i < end; ++i) {
              const int64_t column = i % pass.inner;
              const T* x = call.in<T>(0) + (i - column) * pass.length + column;
              call.out<int64_t>()[i] = best_position(x, pass, largest, prefers_last);
            }
          });
    };
  });
}

}  // namespace

void add_reductions(KernelTable& table) {
  add_reduction<Plus>(table, "ReduceSum", simd::Operator::kAdd);
  add_reduction<Times>(table, "ReduceProd", std::nullopt);
  add_reduction<Larger>(table, "ReduceMax", simd::Operator::kMax);
  add_reduction<Smaller>(table, "ReduceMin", simd::Operator::kMin);
  table.add("ReduceMean", native_floats, float_mean);
  table.add("ReduceMean", native_numbers, integer_mean);
  table.add(ops::kSumToShape, native_floats, sum_to_shape);
  table.add("ArgMax", native_numbers, arg_extreme);
  table.add("ArgMin", native_numbers, arg_extreme);
}

}  // namespace onward::cpu
