// Elementwise operators of one input.

#include <cmath>

#include "base/numbers/convert.h"
#include "ops/elementwise/activations.h"
#include "ops/training/training.h"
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
Loop loop_of(F f) {
  return [f](const void* x, void* y, int64_t count) {
    using Result = std::conditional_t<std::is_same_v<decltype(f(T())), bool>, bool, T>;
    for (int64_t i = 0; i < count; ++i) {
      static_cast<Result*>(y)[i] = static_cast<Result>(f(static_cast<const T*>(x)[i]));
    }
  };
}

Launch vector_function(Setup& s, const Simd& simd) {
  const simd::Activation activation = as_activation(s.node).value();
  const double cycles = activation.function <= simd::Function::kHardSwish ? 0.25 : 1;
  return map_elements(s, cycles, [&simd, activation](const void* x, void* y, int64_t count) {
    simd.unary(activation, static_cast<const float*>(x), static_cast<float*>(y), count);
  });
}

template <class F>
void add_float(KernelTable& table, std::string_view op, F f) {
  table.add(op, native_floats, [f](Setup& s) {
    return map_elements(s, 20, visit_float(s.dtype(), [&]<class T>() { return loop_of<T>(f); }));
  });
}

template <class F>
void add_unary_number(KernelTable& table, std::string_view op, F f) {
  table.add(op, native_numbers, [f](Setup& s) {
    return map_elements(s, 0.5, visit_number(s.dtype(), [&]<class T>() { return loop_of<T>(f); }));
  });
}

Launch is_infinite(Setup& s) {
  const auto test = [negative = s.node.flag("detect_negative"),
                     positive = s.node.flag("detect_positive")](auto x) {
    return std::isinf(x) && (x < 0 ? negative : positive);
  };
  return map_elements(s, 1, visit_float(s.dtype(), [&]<class T>() { return loop_of<T>(test); }));
}

Launch bitwise_not(Setup& s) {
  return map_elements(s, 0.5, visit_integer(s.dtype(), []<class T>() {
                        return loop_of<T>([](T x) { return ~x; });
                      }));
}

Launch cast(Setup& s) {
  const ConvertOptions options = {
      s.node.flag("saturate"),
      static_cast<PowerRounding>(s.node.choice("round_mode", {"up", "down", "nearest"}))};
  const DType from = s.dtype();
  const DType to = s.out_dtype();
  const bool is_fast = is_native_number(from) && is_native_number(to);
  return map_elements(s, is_fast ? 1 : 10, [=](const void* x, void* y, int64_t count) {
    convert(from, x, to, y, count, options);
  });
}

Launch bit_cast(Setup& s) {
  // A bool must hold 0 or 1.
  const DType from = s.out_dtype() == DType::kBool ? DType::kUInt8 : s.out_dtype();
  return map_elements(s, 0.2, [from, to = s.out_dtype()](const void* x, void* y, int64_t count) {
    convert(from, x, to, y, count);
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
       {"Abs",     "Clip",        "Cos",       "Log",       "Sin",           "Erf",        "Exp",
        "Gelu",    "HardSigmoid", "HardSwish", "LeakyRelu", "Neg",           "Reciprocal", "Relu",
        "Sigmoid", "Sqrt",        "Swish",     "Tanh",      ops::kGeluSlope, ops::kRoundTo}) {
    table.add(
        op, [](const Node& node) { return as_activation(node).has_value(); }, vector_function);
  }
  add_float(table, "Acos", [](auto x) { return std::acos(x); });
  add_float(table, "Acosh", [](auto x) { return std::acosh(x); });
  add_float(table, "Asin", [](auto x) { return std::asin(x); });
  add_float(table, "Asinh", [](auto x) { return std::asinh(x); });
  add_float(table, "Atan", [](auto x) { return std::atan(x); });
  add_float(table, "Atanh", [](auto x) { return std::atanh(x); });
  add_float(table, "Ceil", [](auto x) { return std::ceil(x); });
  add_float(table, "Cos", [](auto x) { return std::cos(x); });
  add_float(table, "Cosh", [](auto x) { return std::cosh(x); });
  add_float(table, "Erf", [](auto x) { return std::erf(x); });
  add_float(table, "Exp", [](auto x) { return std::exp(x); });
  add_float(table, "Expm1", [](auto x) { return std::expm1(x); });
  add_float(table, "Floor", [](auto x) { return std::floor(x); });
  add_float(table, "IsNaN", [](auto x) { return std::isnan(x); });
  add_float(table, "Log", [](auto x) { return std::log(x); });
  add_float(table, "Log1p", [](auto x) { return std::log1p(x); });
  add_float(table, "Reciprocal", [](auto x) { return 1 / x; });
  add_float(table, "Round", [](auto x) { return std::nearbyint(x); });
  add_float(table, "Sin", [](auto x) { return std::sin(x); });
  add_float(table, "Sinh", [](auto x) { return std::sinh(x); });
  add_float(table, "Sqrt", [](auto x) { return std::sqrt(x); });
  add_float(table, "Tan", [](auto x) { return std::tan(x); });
  add_float(table, "Tanh", [](auto x) { return std::tanh(x); });

  add_unary_number(table, "Abs", []<class T>(T x) { return x > 0 ? x : Minus()(T{0}, x); });
  add_unary_number(table, "Neg", []<class T>(T x) { return Times()(x, static_cast<T>(-1)); });
  add_unary_number(table, "Sign", []<class T>(T x) {
    return x > 0 ? T{1} : x == 0 || is_nan(x) ? x : static_cast<T>(-1);
  });
  table.add("Not", any_type, [](Setup& s) {
    return map_elements(s, 0.1, loop_of<bool>([](bool x) { return !x; }));
  });
  table.add("BitwiseNot", native_numbers, bitwise_not);
  table.add("IsInf", native_floats, is_infinite);
  table.add("BitCast", any_type, bit_cast);
  table.add("Cast", any_type, cast);
  table.add("Range", any_type, range);
}

}  // namespace onward::cpu
