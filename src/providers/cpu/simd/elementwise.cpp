#include "ops/elementwise/activations.h"
#include "providers/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

void map_block(Activation activation, const float* x, float* y, int64_t stride, int64_t rows,
               int64_t columns) {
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
      return each([=](Vec v) { return v * sigmoid(v * a); });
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
      combine<kAdd>, combine<kSub>,  combine<kMul>,         combine<kDiv>,  combine<kMax>,
      combine<kMin>, combine<kLess>, combine<kLessOrEqual>, combine<kEqual>};
  kLoops[static_cast<int>(op)](a, b, y, rows, columns);
}

void binary(Operator op, const float* a, int64_t a_stride, const float* b, int64_t b_stride,
            float* y, int64_t count) {
  binary_rows(op, {a, 0, a_stride}, {b, 0, b_stride}, y, 1, count);
}

void select_rows(const Operand& condition, const Operand& a, const Operand& b, float* y,
                 int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, y += columns) {
    const auto reader = [&](const Operand& x) {
      return [data = x.data + row * x.stride, varies = x.step != 0](auto span) {
        return varies ? span.get(data) : splat(*data);
      };
    };
    for_each_span(columns,
                  [y, test = reader(condition), yes = reader(a), no = reader(b)](auto span) {
                    span.put(hn::IfThenElse(hn::Eq(test(span), splat(0)), no(span), yes(span)), y);
                  });
  }
}

}  // namespace

void activate_block(Activation activation, float* x, int64_t stride, int64_t rows,
                    int64_t columns) {
  map_block(activation, x, x, stride, rows, columns);
}

void add_elementwise(Kernels& table) {
  table.unary = unary;
  table.binary = binary;
  table.binary_rows = binary_rows;
  table.select_rows = select_rows;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
