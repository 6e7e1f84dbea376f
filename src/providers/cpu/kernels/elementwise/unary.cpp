// Elementwise operators of one input.

#include <algorithm>
#include <cmath>

#include "ops/elementwise/activations.h"
#include "ops/training/training.h"
#include "providers/cpu/compute/elementwise/conversion.h"
#include "providers/cpu/compute/elementwise/double_math.h"
#include "providers/cpu/compute/elementwise/wide_loops.h"
#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

using Loop = std::function<void(const void* x, void* y, int64_t count)>;

Launch map_elements(Setup& s, double cycles, Loop loop) {
  const size_t in_size = size_of(s.dtype());
  const size_t out_size = size_of(s.out_dtype());
  // Another type in the same bytes would break the compiler's assumptions about aliasing.
  if (s.dtype() == s.out_dtype()) s.allow_in_place(0);
  return [=, count = s.size(), loop = std::move(loop)](const Call& call) {
    call.team().for_ranges(count, cycles, [&](int64_t begin, int64_t end) {
      loop(call.in(0) + begin * in_size, call.out() + begin * out_size, end - begin);
    });
  };
}

template <class T, class F>
void map_each(F f, const void* x, void* y, int64_t count) {
  // A flag is written as a byte, which the compiler can vectorise.
  using Result = std::conditional_t<std::is_same_v<decltype(f(T())), bool>, uint8_t, T>;
  for (int64_t i = 0; i < count; ++i)
    static_cast<Result*>(y)[i] = static_cast<Result>(f(static_cast<const T*>(x)[i]));
}

template <class T, class F>
Loop loop_of(F f) {
  return [f](const void* x, void* y, int64_t count) { map_each<T>(f, x, y, count); };
}

template <class T, class F>
Loop wide_loop_of(const Simd& simd, F f) {
  return [&simd, f](const void* x, void* y, int64_t count) {
    run_wide<sizeof(T)>(simd, [=] { map_each<T>(f, x, y, count); });
  };
}

Launch vector_function(Setup& s, const Simd& simd) {
  const simd::Activation activation = as_activation(s.node).value();
  const double cycles = activation.function <= simd::Function::kHardSwish ? 0.25 : 1;
  return map_elements(s, cycles, [&simd, activation](const void* x, void* y, int64_t count) {
    simd.unary(activation, static_cast<const float*>(x), static_cast<float*>(y), count);
  });
}

bool float64_only(const Node& node) { return node.input(0)->dtype() == DType::kFloat64; }

/// Adds a function that the C library computes.
void add_library_function(KernelTable& table, std::string_view op, double (*f)(double)) {
  table.add(op, float64_only, [f](Setup& s) { return map_elements(s, 20, loop_of<double>(f)); });
}

template <class F>
void add_double(KernelTable& table, std::string_view op, F f) {
  table.add(op, float64_only, [f](Setup& s, const Simd& simd) {
    return map_elements(s, 4, wide_loop_of<double>(simd, f));
  });
}

template <class F>
void add_unary_number(KernelTable& table, std::string_view op, F f) {
  table.add(op, native_numbers, [f](Setup& s, const Simd& simd) {
    return map_elements(
        s, 0.5, visit_number(s.dtype(), [&]<class T>() { return wide_loop_of<T>(simd, f); }));
  });
}

template <class F>
Launch test_floats(Setup& s, const Simd& simd, F test) {
  return map_elements(
      s, 0.3, visit_float(s.dtype(), [&]<class T>() { return wide_loop_of<T>(simd, test); }));
}

Launch is_infinite(Setup& s, const Simd& simd) {
  // Nothing equals NaN.
  const float lowest = s.node.flag("detect_negative") ? -HUGE_VALF : NAN;
  const float highest = s.node.flag("detect_positive") ? HUGE_VALF : NAN;
  return test_floats(s, simd, [=](auto x) { return x == lowest || x == highest; });
}

Launch bitwise_not(Setup& s) {
  return map_elements(s, 0.5, visit_integer(s.dtype(), []<class T>() {
                        return loop_of<T>([](T x) { return ~x; });
                      }));
}

Launch cast(Setup& s, const Simd& simd) {
  const ConvertOptions options = {
      s.node.flag("saturate"),
      static_cast<PowerRounding>(s.node.choice("round_mode", {"up", "down", "nearest"}))};
  const DType from = s.dtype();
  const DType to = s.out_dtype();
  const bool is_fast = std::ranges::all_of(std::array{from, to}, [](DType dtype) {
    return is_native_number(dtype) || dtype == DType::kBool || size_of(dtype) == 2;
  });
  return map_elements(s, is_fast ? 0.5 : 10, [=, &simd](const void* x, void* y, int64_t count) {
    convert(simd, from, x, to, y, count, options);
  });
}

Launch bit_cast(Setup& s, const Simd& simd) {
  // A bool must hold 0 or 1.
  const DType from = s.out_dtype() == DType::kBool ? DType::kUInt8 : s.out_dtype();
  return map_elements(s, 0.2,
                      [&simd, from, to = s.out_dtype()](const void* x, void* y, int64_t count) {
                        convert(simd, from, x, to, y, count);
                      });
}

Launch range(Setup& s) {
  Tensor values(is_float(s.dtype()) ? DType::kFloat64 : DType::kInt64, s.out_shape());
  const auto fill = [&]<class T>(T start, T step) {
    for (int64_t i = 0; i < values.size(); ++i) {
      values.data<T>()[i] = Plus()(start, Times()(static_cast<T>(i), step));
    }
  };
  if (is_float(s.dtype())) {
    fill(s.contents(0).to_double(), s.contents(2).to_double());
  } else {
    fill(s.contents(0).to_int(), s.contents(2).to_int());
  }
  return [values = values.cast(s.dtype())](const Call& call) {
    copy_elements(values.dtype(), values.bytes(), call.out(), values.size());
  };
}

}  // namespace

void add_unary(KernelTable& table) {
  for (const char* op :
       {"Abs",   "Acos",       "Acosh",       "Asin",      "Asinh",         "Atan",       "Atanh",
        "Ceil",  "Clip",       "Cos",         "Cosh",      "Erf",           "Exp",        "Expm1",
        "Floor", "Gelu",       "HardSigmoid", "HardSwish", "LeakyRelu",     "Log",        "Log1p",
        "Neg",   "Reciprocal", "Relu",        "Round",     "Sigmoid",       "Sin",        "Sinh",
        "Sqrt",  "Swish",      "Tan",         "Tanh",      ops::kGeluSlope, ops::kRoundTo}) {
    table.add(
        op, [](const Node& node) { return as_activation(node).has_value(); }, vector_function);
  }
  add_library_function(table, "Acos", acos);
  add_library_function(table, "Acosh", acosh);
  add_library_function(table, "Asin", asin);
  add_library_function(table, "Asinh", asinh);
  add_library_function(table, "Atan", atan);
  add_library_function(table, "Atanh", atanh);
  add_library_function(table, "Cos", cos);
  add_library_function(table, "Cosh", cosh);
  add_library_function(table, "Erf", erf);
  add_library_function(table, "Expm1", expm1);
  add_library_function(table, "Log", log);
  add_library_function(table, "Log1p", log1p);
  add_library_function(table, "Sin", sin);
  add_library_function(table, "Sinh", sinh);
  add_library_function(table, "Tan", tan);
  add_double(table, "Ceil", [](double x) { return std::ceil(x); });
  add_double(table, "Exp", [](double x) { return branchless_exp(x); });
  add_double(table, "Floor", [](double x) { return std::floor(x); });
  add_double(table, "Reciprocal", [](double x) { return 1 / x; });
  add_double(table, "Round", [](double x) { return std::nearbyint(x); });
  add_double(table, "Sqrt", [](double x) { return std::sqrt(x); });
  add_double(table, "Tanh", [](double x) { return branchless_tanh(x); });

  add_unary_number(table, "Abs", []<class T>(T x) { return x > 0 ? x : Minus()(T{0}, x); });
  add_unary_number(table, "Neg", []<class T>(T x) { return Times()(x, static_cast<T>(-1)); });
  add_unary_number(table, "Sign", []<class T>(T x) {
    return x > 0 ? T{1} : x == 0 || is_nan(x) ? x : static_cast<T>(-1);
  });
  table.add("Not", any_type, [](Setup& s, const Simd& simd) {
    return map_elements(s, 0.1, [&simd](const void* x, void* y, int64_t count) {
      run_wide(simd,
               [=] { map_each<uint8_t>([](uint8_t each) { return each ^ 1; }, x, y, count); });
    });
  });
  table.add("BitwiseNot", native_numbers, bitwise_not);
  table.add("IsInf", native_floats, is_infinite);
  table.add("IsNaN", native_floats, [](Setup& s, const Simd& simd) {
    return test_floats(s, simd, [](auto x) { return std::isnan(x); });
  });
  table.add("BitCast", any_type, bit_cast);
  table.add("Cast", any_type, cast);
  table.add("Range", any_type, range);
}

}  // namespace onward::cpu
