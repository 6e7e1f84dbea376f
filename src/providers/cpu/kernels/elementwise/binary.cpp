// Elementwise operators of several inputs, which broadcast.

#include <algorithm>
#include <functional>

#include "base/numbers/convert.h"
#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Each step is 1, or 0 to repeat one element.
using Row = std::function<void(const void* a, int64_t a_stride, const void* b, int64_t b_stride,
                               void* y, int64_t count)>;

Walk walk_of(Setup& s) {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < s.input_count(); ++i) {
    shapes.push_back(s.shape(i));
    if (s.dtype(i) == s.out_dtype()) s.allow_in_place(i);
  }
  return Walk::broadcasting(s.out_shape(), shapes);
}

Launch map_rows(Setup& s, double cycles, Row row) {
  const std::array sizes = {size_of(s.out_dtype()), size_of(s.dtype(0)), size_of(s.dtype(1))};
  return [=, walk = walk_of(s), row = std::move(row)](const Call& call) {
    const std::byte* a = call.in(0);
    const std::byte* b = call.in(1);
    std::byte* y = call.out();
    walk.run(call.team(), cycles, [&](const Walk::Offsets& at, int64_t count) {
      row(a + at[1] * sizes[1], walk.steps()[1], b + at[2] * sizes[2], walk.steps()[2],
          y + at[0] * sizes[0], count);
    });
  };
}

template <class A, class B = A, class F>
void combine_each(F f, const void* left, int64_t a_stride, const void* right, int64_t b_stride,
                  void* result, int64_t count) {
  using Y = std::conditional_t<std::is_same_v<decltype(f(A(), B())), bool>, uint8_t, A>;
  const auto* a = static_cast<const A*>(left);
  const auto* b = static_cast<const B*>(right);
  auto* y = static_cast<Y*>(result);
  if (a_stride != 0 && b_stride != 0) {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Y>(f(a[i], b[i]));
  } else if (a_stride != 0) {
    const B second = *b;
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Y>(f(a[i], second));
  } else {  // Along a row of the result, at least one operand varies.
    const A first = *a;
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Y>(f(first, b[i]));
  }
}

template <class A, class B = A, class F>
Row row_of(F f) {
  return [f](auto... operands) { combine_each<A, B>(f, operands...); };
}

/// Models compute in the signed types, so only those are compiled for wide vectors too.
template <class T, class F>
Row wide_row_of(const Simd& simd, F f) {
  return [&simd, f](auto... operands) {
    run_wide<std::is_signed_v<T> ? sizeof(T) : 0>(simd, [=] { combine_each<T>(f, operands...); });
  };
}

bool has_two_inputs(const Node& node) { return node.inputs().size() == 2; }

void add_vector(KernelTable& table, std::string_view op, simd::Operator code) {
  table.add(
      op, [](const Node& node) { return float32_only(node) && has_two_inputs(node); },
      [code](Setup& s, const Simd& simd) {
        return map_rows(s, 0.3,
                        [&simd, code](const void* a, int64_t a_stride, const void* b,
                                      int64_t b_stride, void* y, int64_t count) {
                          simd.binary(code, static_cast<const float*>(a), a_stride,
                                      static_cast<const float*>(b), b_stride,
                                      static_cast<float*>(y), count);
                        });
      });
}

template <class F>
Launch on_numbers(Setup& s, const Simd& simd, F f) {
  return map_rows(s, 0.5,
                  visit_number(s.dtype(), [&]<class T>() { return wide_row_of<T>(simd, f); }));
}

template <class F>
Launch on_integers(Setup& s, double cycles, F f) {
  return map_rows(s, cycles, visit_integer(s.dtype(), [&]<class T>() { return row_of<T>(f); }));
}

template <class F>
void add_number(KernelTable& table, std::string_view op, F f) {
  table.add(
      op, [](const Node& node) { return native_numbers(node) && has_two_inputs(node); },
      [f](Setup& s, const Simd& simd) { return on_numbers(s, simd, f); });
}

template <class F>
void add_logic(KernelTable& table, std::string_view op, std::string_view bitwise_op, F f) {
  // A bool is a byte that holds 0 or 1, so the integer loops serve.
  table.add(op, any_type, [f](Setup& s) { return map_rows(s, 0.1, row_of<uint8_t>(f)); });
  table.add(bitwise_op, native_numbers, [f](Setup& s) { return on_integers(s, 0.5, f); });
}

/// Returns whether `b` is -1, which makes the lowest integer overflow. Throws if it is an integer
/// zero.
template <class T>
bool check_divisor(T b) {
  if constexpr (std::is_integral_v<T>) require(b != 0, "an integer is divided by zero");
  return std::is_integral_v<T> && std::is_signed_v<T> && b == static_cast<T>(-1);
}

/// float64 holds every int32, and divides far faster.
Row int32_quotients(const Simd& simd) {
  const Row divide = wide_row_of<int32_t>(simd, [](int32_t a, int32_t b) {
    const double exact = static_cast<double>(a) / b;
    return static_cast<int32_t>(exact < 0x1p31 ? exact : -0x1p31);
  });
  return [divide](const void* a, int64_t a_stride, const void* b, int64_t b_stride, void* y,
                  int64_t count) {
    int zeros = 0;
    for (const int32_t divisor :
         std::span(static_cast<const int32_t*>(b), b_stride != 0 ? count : 1))
      zeros |= divisor == 0 ? 1 : 0;
    if (zeros != 0) check_divisor(0);
    divide(a, a_stride, b, b_stride, y, count);
  };
}

Launch quotient(Setup& s, const Simd& simd) {
  if (s.dtype() == DType::kInt32) return map_rows(s, 2, int32_quotients(simd));
  if (s.dtype() == DType::kFloat64)
    return map_rows(s, 2, wide_row_of<double>(simd, std::divides()));
  return on_integers(s, 8, []<class T>(T a, T b) {
    return check_divisor(b) ? Minus()(T{0}, a) : static_cast<T>(a / b);
  });
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_same_v<T, float>) {
    // With a quotient this short, float64 makes no rounding error that matters.
    const double whole = static_cast<double>(a) / b;
    if (std::abs(whole) < 0x1p24 && std::isfinite(b))
      return std::copysign(
          static_cast<float>(a - static_cast<double>(b) * static_cast<int32_t>(whole)), a);
  }
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return static_cast<T>(a % b);
  }
}

Launch remainder(Setup& s) {
  const auto rest_of = [truncates = s.node.flag("fmod")]<class T>(T a, T b) -> T {
    if (check_divisor(b)) return 0;
    const T rest = truncated_remainder(a, b);
    if constexpr (std::is_floating_point_v<T>) {
      if (!truncates && rest == 0) return std::copysign(T{0}, b);
    }
    return !truncates && rest != 0 && (rest > 0) != (b > 0) ? static_cast<T>(rest + b) : rest;
  };
  return map_rows(s, 10, visit_number(s.dtype(), [&]<class T>() { return row_of<T>(rest_of); }));
}

Launch shift_bits(Setup& s) {
  const auto is_whole = [](auto n) { return static_cast<uint64_t>(n) >= 8 * sizeof n; };
  if (s.node.choice("direction", {"RIGHT", "LEFT"}) == 1) {
    return on_integers(s, 1, [=]<class T>(T x, T n) {
      return static_cast<T>(is_whole(n) ? 0 : static_cast<Wrapping<T>>(x) << n);
    });
  }
  return on_integers(s, 1, [=]<class T>(T x, T n) {
    return static_cast<T>(is_whole(n) ? x >> (8 * sizeof x - 1) >> 1 : x >> n);
  });
}

struct Power {
  template <class A, class B>
  A operator()(A base, B exponent) const {
    if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
      if (std::cmp_greater_equal(exponent, 0)) {
        A result = 1;
        for (; exponent != 0; exponent >>= 1, base = Times()(base, base)) {
          if ((exponent & 1) != 0) result = Times()(result, base);
        }
        return result;
      }
    }
    return convert_number<A>(std::pow(base, exponent));
  }
};

template <class F>
decltype(auto) visit_power_operand(DType dtype, const F& f) {
  return visit_types<float, double, int32_t, int64_t, uint32_t, uint64_t>(dtype, f);
}

Launch power(Setup& s) {
  return map_rows(s, 30, visit_power_operand(s.dtype(0), [&]<class A>() {
                    return visit_power_operand(s.dtype(1),
                                               []<class B>() { return row_of<A, B>(Power()); });
                  }));
}

bool has_wide_operands(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) {
    return is_native_number(input->dtype()) && size_of(input->dtype()) >= 4;
  });
}

Launch equal(Setup& s, const Simd& simd) {
  if (s.dtype() == DType::kString) return map_rows(s, 10, row_of<std::string>(std::equal_to()));
  if (s.dtype() == DType::kBool) return map_rows(s, 0.1, row_of<uint8_t>(std::equal_to()));
  return on_numbers(s, simd, std::equal_to());
}

/// Each of `a` and `b` is a row if its flag says so, and otherwise one number.
template <bool kRowA, bool kRowB, class T>
void choose_each(const Simd& simd, const uint8_t* condition, const T* a, const T* b, T* y,
                 int64_t count) {
  run_wide<sizeof(T)>(simd, [=, first_a = *a, first_b = *b] {
    for (int64_t i = 0; i < count; ++i) {
      const T yes = kRowA ? a[i] : first_a;
      const T no = kRowB ? b[i] : first_b;
      y[i] = no ^ ((yes ^ no) & -static_cast<T>(condition[i] != 0));
    }
  });
}

Launch where(Setup& s, const Simd& simd) {
  return visit_storage(s.out_dtype(), [&]<class T>() -> Launch {
    return [&simd, walk = walk_of(s)](const Call& call) {
      const Walk::Offsets step = walk.steps();
      walk.run(call.team(), 0.5, [&](const Walk::Offsets& at, int64_t count) {
        T* y = call.out<T>() + at[0];
        const uint8_t* condition = call.in<uint8_t>(0) + at[1];
        const T* a = call.in<T>(1) + at[2];
        const T* b = call.in<T>(2) + at[3];
        if constexpr (std::is_integral_v<T>) {
          constexpr std::array kLoops = {choose_each<false, false, T>, choose_each<false, true, T>,
                                         choose_each<true, false, T>, choose_each<true, true, T>};
          if (step[1] != 0) return kLoops[2 * step[2] + step[3]](simd, condition, a, b, y, count);
        }
        for (int64_t i = 0; i < count; ++i)
          y[i] = *(condition[i * step[1]] != 0 ? a + i * step[2] : b + i * step[3]);
      });
    };
  });
}

}  // namespace

void add_binary(KernelTable& table) {
  using enum simd::Operator;
  add_vector(table, "Add", kAdd);
  add_vector(table, "Sub", kSub);
  add_vector(table, "Mul", kMul);
  add_vector(table, "Div", kDiv);
  add_vector(table, "Max", kMax);
  add_vector(table, "Min", kMin);
  add_vector(table, "PRelu", kSlope);

  add_number(table, "Add", Plus());
  add_number(table, "Sub", Minus());
  add_number(table, "Mul", Times());
  add_number(table, "Max", Larger());
  add_number(table, "Min", Smaller());
  add_number(table, "Less", std::less());
  add_number(table, "LessOrEqual", std::less_equal());
  add_number(table, "Greater", std::greater());
  add_number(table, "GreaterOrEqual", std::greater_equal());
  add_logic(table, "And", "BitwiseAnd", std::bit_and());
  add_logic(table, "Or", "BitwiseOr", std::bit_or());
  add_logic(table, "Xor", "BitwiseXor", std::bit_xor());

  table.add("Div", native_numbers, quotient);
  table.add("Mod", native_numbers, remainder);
  table.add("BitShift", native_numbers, shift_bits);
  table.add("Pow", has_wide_operands, power);
  table.add(
      "Equal",
      [](const Node& node) {
        return native_numbers_or_bool(node) || node.input(0)->dtype() == DType::kString;
      },
      equal);
  table.add("Where", any_type, where);
}

}  // namespace onward::cpu
