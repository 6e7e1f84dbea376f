// Running totals along an axis.

#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

struct LogAddExp {
  template <class T>
  static constexpr T kIdentity = -std::numeric_limits<T>::infinity();
  template <class T>
  T operator()(T a, T b) const {
    const T top = Larger()(a, b);
    return std::isfinite(top) ? top + std::log1p(std::exp(-std::abs(a - b))) : top;
  }
};

template <class T, class F>
Launch accumulate(const Setup& s, int64_t axis, bool exclusive, bool reverse) {
  const Shape shape = s.shape();
  axis = resolve_axis(axis, s.rank());
  const int64_t length = shape[axis];
  const int64_t inner = product(shape, axis + 1);
  const int64_t step = reverse ? -inner : inner;
  const auto scan = [=](const T* x, T* y) {
    if (inner == 1) {
      T total = F::template kIdentity<T>;
      for (int64_t k = 0; k < length; ++k, x += step, y += step) {
        const T next = k == 0 ? *x : F()(total, *x);
        *y = exclusive ? total : next;
        total = next;
      }
      return;
    }
    for (int64_t i = 0; i < inner; ++i) y[i] = exclusive ? F::template kIdentity<T> : x[i];
    for (int64_t k = 1; k < length; ++k, x += step, y += step) {
      const T* term = exclusive ? x : x + step;
      for (int64_t i = 0; i < inner; ++i) y[step + i] = F()(y[i], term[i]);
    }
  };
  return [=, outer = product(shape, 0, axis)](const Call& call) {
    call.team().for_ranges(
        outer, static_cast<double>(2 * length * inner), [&](int64_t block, int64_t end) {
          const T* x = call.in<T>(0);
          T* y = call.out<T>();
          for (; block < end; ++block) {
            const int64_t first = (block * length + (reverse ? length - 1 : 0)) * inner;
            scan(x + first, y + first);
          }
        });
  };
}

template <class F>
Launch running_total(Setup& s) {
  return visit_number(s.dtype(), [&]<class T>() {
    return accumulate<T, F>(s, s.contents(1).to_int(), s.node.flag("exclusive"),
                            s.node.flag("reverse"));
  });
}

Launch log_cumulative_sum(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() {
    return accumulate<T, LogAddExp>(s, s.node.integer("axis"), false, false);
  });
}

}  // namespace

void add_cumulative(KernelTable& table) {
  table.add("CumSum", native_numbers, running_total<Plus>);
  table.add("CumProd", native_numbers, running_total<Times>);
  table.add("LogCumSumExp", native_floats, log_cumulative_sum);
}

}  // namespace onward::cpu
