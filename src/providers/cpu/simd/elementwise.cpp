#include "ops/elementwise/activations.h"
#include "providers/cpu/simd/rare_math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// One loop serves all the rarer functions, which keeps the build short.
__attribute__((noinline)) void map_by_calls(Vec (*f)(Vec), const float* x, float* y,
                                            int64_t count) {
  for_each_span(count, [&](auto span) { span.put(f(span.get(x)), y); });
}

void map_block(Activation activation, const float* x, float* y, int64_t stride, int64_t rows,
               int64_t columns) {
  if (stride == columns) columns *= rows, rows = 1;
  const auto each = [&](const auto& f) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = x + row * stride;
      float* out = y + row * stride;
      // A function is a long chain of steps that wait for each other, so four go side by side.
      int64_t i = 0;
      for (; i + 4 * kLanes <= columns; i += 4 * kLanes) {
        Vec results[4];
        ONWARD_UNROLL for (int k = 0; k < 4; ++k) results[k] = f(load(in + i + k * kLanes));
        ONWARD_UNROLL for (int k = 0; k < 4; ++k) store(results[k], out + i + k * kLanes);
      }
      for_each_span(
          columns, [&](auto span) { span.put(f(span.get(in)), out); }, i);
    }
  };
  const auto by_calls = [&](Vec (*f)(Vec)) {
    for (int64_t row = 0; row < rows; ++row)
      map_by_calls(f, x + row * stride, y + row * stride, columns);
  };
  const Vec a = splat(activation.a);
  const Vec b = splat(activation.b);
  const auto unit = [](Vec v) { return clamp(v, splat(0), splat(1)); };
  switch (activation.function) {
    case Function::kIdentity:
      return each([](Vec v) { return v; });
    case Function::kClamp:
      return each([=](Vec v) { return clamp(v, a, b); });
    case Function::kLeakyRelu:
      return each([=](Vec v) { return hn::IfThenElse(hn::Lt(v, splat(0)), v * a, v); });
    case Function::kHardSigmoid:
      return each([=](Vec v) { return unit(hn::MulAdd(v, a, b)); });
    case Function::kHardSwish:
      return each([=](Vec v) { return v * unit(polynomial(v, 0.5F, 1.0F / 6)); });
    case Function::kSigmoid:
      return each([](Vec v) { return sigmoid(v); });
    case Function::kSwish:
      return each([=](Vec v) { return v / one_plus_exp(v * hn::Neg(a)); });
    case Function::kTanh:
      return each([](Vec v) { return tanh(v); });
    case Function::kGelu:
      return each([](Vec v) { return gelu(v); });
    case Function::kTanhGelu:
      return each([](Vec v) { return tanh_gelu(v); });
    case Function::kErf:
      return each([](Vec v) { return erf(v); });
    case Function::kExp:
      return each([](Vec v) { return exp(v); });
    case Function::kLog:
      return each([](Vec v) { return log(v); });
    case Function::kSin:
      return each([](Vec v) { return sine<false>(v); });
    case Function::kCos:
      return each([](Vec v) { return sine<true>(v); });
    case Function::kSqrt:
      return each([](Vec v) { return hn::Sqrt(v); });
    case Function::kReciprocal:
      return each([](Vec v) { return splat(1) / v; });
    case Function::kNeg:
      return each([](Vec v) { return hn::Neg(v); });
    case Function::kAbs:
      return each([](Vec v) { return hn::Abs(v); });
    case Function::kGeluSlope:
      return each([](Vec v) { return gelu_slope(v); });
    case Function::kTanhGeluSlope:
      return each([](Vec v) { return tanh_gelu_slope(v); });
    case Function::kRoundToFloat16:
      return each([](Vec v) { return round_to_float16(v); });
    case Function::kRoundToBFloat16:
      return each([](Vec v) { return round_to_bfloat16(v); });
    case Function::kAcos:
      return by_calls(acos);
    case Function::kAcosh:
      return by_calls(acosh);
    case Function::kAsin:
      return by_calls(asin);
    case Function::kAsinh:
      return by_calls(asinh);
    case Function::kAtan:
      return by_calls(atan);
    case Function::kAtanh:
      return by_calls(atanh);
    case Function::kCeil:
      return each([](Vec v) { return ceil(v); });
    case Function::kCosh:
      return by_calls(cosh);
    case Function::kExpm1:
      return by_calls(expm1);
    case Function::kFloor:
      return each([](Vec v) { return floor(v); });
    case Function::kLog1p:
      return by_calls(log1p);
    case Function::kRound:
      return each([](Vec v) { return round(v); });
    case Function::kSinh:
      return by_calls(sinh);
    case Function::kTan:
      return by_calls(tan);
  }
}

void unary(Activation activation, const float* x, float* y, int64_t count) {
  map_block(activation, x, y, 0, 1, count);
}

template <Operator kOperator>
void combine(Operand a, Operand b, float* y, int64_t rows, int64_t columns) {
  const auto each = [&](const auto& f) {
    for (int64_t row = 0; row < rows; ++row, a.data += a.stride, b.data += b.stride, y += columns) {
      const Vec first_a = splat(*a.data);
      const Vec first_b = splat(*b.data);
      for_each_span(columns, [&](auto span) { span.put(f(span, first_a, first_b), y); });
    }
  };
  if (a.step != 0 && b.step != 0) {
    each([&](auto span, Vec, Vec) { return apply<kOperator>(span.get(a.data), span.get(b.data)); });
  } else if (a.step != 0) {
    each([&](auto span, Vec, Vec right) { return apply<kOperator>(span.get(a.data), right); });
  } else if (b.step != 0) {
    each([&](auto span, Vec left, Vec) { return apply<kOperator>(left, span.get(b.data)); });
  } else {
    each([&](auto, Vec left, Vec right) { return apply<kOperator>(left, right); });
  }
}

void binary_rows(Operator op, const Operand& a, const Operand& b, float* y, int64_t rows,
                 int64_t columns) {
  using enum Operator;
  static constexpr decltype(&combine<kAdd>) kLoops[] = {
      combine<kAdd>, combine<kSub>,  combine<kMul>,         combine<kDiv>,   combine<kMax>,
      combine<kMin>, combine<kLess>, combine<kLessOrEqual>, combine<kEqual>, combine<kSlope>};
  kLoops[static_cast<int>(op)](a, b, y, rows, columns);
}

void binary(Operator op, const float* a, int64_t a_stride, const float* b, int64_t b_stride,
            float* y, int64_t count) {
  binary_rows(op, {a, 0, a_stride}, {b, 0, b_stride}, y, 1, count);
}

/// Computes `f(x, a, b)`. Only `a` and `b` may repeat a number along the rows.
template <class F>
ONWARD_INLINE void combine_three(Operand x, Operand a, Operand b, float* y, int64_t rows,
                                 int64_t columns, const F& f) {
  const auto each = [&]<bool kRowA, bool kRowB>() {
    for (int64_t row = 0; row < rows;
         ++row, x.data += x.stride, a.data += a.stride, b.data += b.stride, y += columns) {
      const Vec first_a = splat(*a.data);
      const Vec first_b = splat(*b.data);
      for_each_span(columns, [&](auto span) {
        span.put(f(span.get(x.data), kRowA ? span.get(a.data) : first_a,
                   kRowB ? span.get(b.data) : first_b),
                 y);
      });
    }
  };
  if (a.step != 0)
    return b.step != 0 ? each.template operator()<true, true>()
                       : each.template operator()<true, false>();
  b.step != 0 ? each.template operator()<false, true>() : each.template operator()<false, false>();
}

void affine_rows(const Operand& x, const Operand& a, const Operand& b, float* y, int64_t rows,
                 int64_t columns) {
  combine_three(x, a, b, y, rows, columns,
                [](Vec v, Vec factor, Vec shift) { return v * factor + shift; });
}

void select_rows(const Operand& condition, const Operand& a, const Operand& b, float* y,
                 int64_t rows, int64_t columns) {
  if (condition.step != 0) {
    return combine_three(condition, a, b, y, rows, columns, [](Vec test, Vec yes, Vec no) {
      return hn::IfThenElse(hn::Eq(test, splat(0)), no, yes);
    });
  }
  for (int64_t row = 0; row < rows; ++row, y += columns) {
    const Operand& chosen = condition.data[row * condition.stride] != 0 ? a : b;
    const float* x = chosen.data + row * chosen.stride;
    for_each_span(columns,
                  [&](auto span) { span.put(chosen.step != 0 ? span.get(x) : splat(*x), y); });
  }
}

#if defined(__F16C__) || HWY_TARGET == HWY_NEON
constexpr hn::Rebind<hwy::float16_t, Tag> kHalfTag;

void widen_halves(const uint16_t* x, float* y, int64_t count) {
  for_each_span(count, [&](auto span) {
    hwy::float16_t lanes[kLanes] = {};
    __builtin_memcpy(lanes, x + span.start, 2 * span.count);
    span.put(load_widened(lanes), y);
  });
}

void narrow_to_halves(const float* x, uint16_t* y, int64_t count) {
  for_each_span(count, [&](auto span) {
    hwy::float16_t lanes[kLanes];
    hn::StoreU(hn::DemoteTo(kHalfTag, span.get(x)), kHalfTag, lanes);
    __builtin_memcpy(y + span.start, lanes, 2 * span.count);
  });
}
#else
// Highway's stand-ins for these instructions neither round nor keep infinities.
constexpr auto widen_halves = nullptr;
constexpr auto narrow_to_halves = nullptr;
#endif

}  // namespace

void activate_block(Activation activation, float* x, int64_t stride, int64_t rows,
                    int64_t columns) {
  map_block(activation, x, x, stride, rows, columns);
}

void add_elementwise(Kernels& table) {
  table.unary = unary;
  table.binary = binary;
  table.binary_rows = binary_rows;
  table.affine_rows = affine_rows;
  table.select_rows = select_rows;
  table.widen_halves = widen_halves;
  table.narrow_to_halves = narrow_to_halves;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
