// Reductions. Each run of neighbouring axes is reduced by one pass over [outer, length, inner].

#include <algorithm>

#include "base/numbers/convert.h"
#include "ops/geometry.h"
#include "ops/reduction/reductions.h"
#include "providers/common/strided_walk.h"
#include "providers/cpu/compute/elementwise/wide_loops.h"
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

/// Makes `count` neighbouring results: of as many rows if `inner` is 1, and otherwise of columns.
using Reducer = std::function<void(const Pass&, const void* x, int64_t count, void* y)>;

/// A long row is folded in several chains, which fill vectors and hide the latency.
template <class T, class F>
T reduce_row(const T* x, int64_t length) {
  constexpr int64_t kChains = 32;
  T total = F::template kIdentity<T>;
  int64_t i = 0;
  if (length >= 2 * kChains) {
    std::array<T, kChains> chains;
    chains.fill(total);
    for (; i + kChains <= length; i += kChains) {
      _Pragma("GCC unroll 1") for (int64_t k = 0; k < kChains; ++k) chains[k] =
          F()(chains[k], x[i + k]);
    }
    for (const T each : chains) total = F()(total, each);
  }
  _Pragma("GCC unroll 1") for (; i < length; ++i) total = F()(total, x[i]);
  return total;
}

template <class T, class F>
void reduce_lines(Pass pass, const T* x, int64_t count, T* y) {
  if (pass.inner == 1) {
    for (int64_t i = 0; i < count; ++i) y[i] = reduce_row<T, F>(x + i * pass.length, pass.length);
    return;
  }
  std::fill_n(y, count, F::template kIdentity<T>);
  for (int64_t row = 0; row < pass.length; ++row, x += pass.inner) {
    for (int64_t i = 0; i < count; ++i) y[i] = F()(y[i], x[i]);
  }
}

template <class F>
Reducer reducer_of(const Setup& s, const Simd& simd, std::optional<simd::Operator> op) {
  if (s.dtype() != DType::kFloat32 || !op || s.size() == 0) {
    return visit_number_or_bool(s.dtype(), [&]<class T>() -> Reducer {
      return [&simd](const Pass& pass, const void* x, int64_t count, void* y) {
        run_wide<std::is_signed_v<T> ? sizeof(T) : 0>(simd, [=] {
          reduce_lines<T, F>(pass, static_cast<const T*>(x), count, static_cast<T*>(y));
        });
      };
    });
  }
  return [&simd, op = *op](const Pass& pass, const void* input, int64_t count, void* output) {
    const auto* x = static_cast<const float*>(input);
    auto* y = static_cast<float*>(output);
    if (pass.inner == 1) return simd.reduce_rows(op, x, count, pass.length, y);
    simd.reduce_columns(op, x, pass.inner, pass.length, count, y);
  };
}

void run_pass(const Pass& pass, const Reducer& reduce, size_t size, const std::byte* x,
              std::byte* y, Team& team) {
  if (pass.outer * pass.inner == 0) return;
  // Threads take whole rows, or whole cache lines of columns.
  const int64_t width = pass.inner == 1 ? pass.outer : pass.inner;
  const int64_t step = pass.inner == 1 ? 1 : 16;
  const int64_t parts = ceil_div(width, step);
  team.for_ranges(pass.outer * pass.inner / width * parts,
                  static_cast<double>(step * (8 + pass.length)) / 4, [&](int64_t i, int64_t end) {
                    for (int64_t block = i / parts; i < end; i = ++block * parts) {
                      const int64_t first = (i - block * parts) * step;
                      const int64_t count = std::min((end - block * parts) * step, width) - first;
                      const int64_t from = pass.inner == 1 ? first * pass.length
                                                           : block * width * pass.length + first;
                      reduce(pass, x + from * size, count, y + (block * width + first) * size);
                    }
                  });
}

Ints axes_of(const Setup& s) {
  return s.node.is(ops::kSumToShape) ? ops::broadcast_axes(s.shape(), s.out_shape())
                                     : ops::reduced_axes(s.node, s.ints(1), s.rank());
}

Launch reduce(Setup& s, Reducer reducer) {
  const std::vector<Pass> passes = passes_of(s.shape(), axes_of(s));
  const size_t size = size_of(s.dtype());
  std::vector<size_t> scratch;
  for (size_t i = 0; i + 1 < passes.size(); ++i) {
    scratch.push_back(s.reserve(passes[i].outer * passes[i].inner * size));
  }
  return [=, reducer = std::move(reducer)](const Call& call) {
    const std::byte* x = call.in(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      std::byte* y = i < scratch.size() ? call.scratch(scratch[i]) : call.out();
      run_pass(passes[i], reducer, size, x, y, call.team());
      x = y;
    }
  };
}

template <class F>
void add_reduction(KernelTable& table, std::string_view name, std::optional<simd::Operator> op) {
  table.add(name, native_numbers_or_bool,
            [op](Setup& s, const Simd& simd) { return reduce(s, reducer_of<F>(s, simd, op)); });
}

Launch float_mean(Setup& s, const Simd& simd) {
  const int64_t count = s.out_size();
  return visit_float(s.dtype(), [&]<class T>() -> Launch {
    return [count, terms = s.size() / count,
            sum = reduce(s, reducer_of<Plus>(s, simd, simd::Operator::kAdd))](const Call& call) {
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
  if (s.size() != s.out_size()) return reduce(s, reducer_of<Plus>(s, simd, simd::Operator::kAdd));
  s.allow_in_place(0);
  return [dtype = s.dtype(), count = s.size()](const Call& call) {
    copy_elements(dtype, call.in(0), call.out(), count);
  };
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
}

}  // namespace onward::cpu
