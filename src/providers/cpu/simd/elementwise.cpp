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
      for_each_span(columns, [&](auto span) { span.put(f(span.get(in)), out); });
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
  }
}

void unary(Activation activation, const float* x, float* y, int64_t count) {
  map_block(activation, x, y, 0, 1, count);
}

template <Operator kOperator>
void combine(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
             int64_t count) {
  const auto each = [&](const auto& f) {
    for_each_span(count, [&](auto span) { span.put(f(span), y); });
  };
  const Vec first_a = splat(*a);
  const Vec first_b = splat(*b);
  if (a_step != 0 && b_step != 0) {
    each([&](auto span) { return apply<kOperator>(span.get(a), span.get(b)); });
  } else if (a_step != 0) {
    each([&](auto span) { return apply<kOperator>(span.get(a), first_b); });
  } else if (b_step != 0) {
    each([&](auto span) { return apply<kOperator>(first_a, span.get(b)); });
  } else {
    each([&](auto) { return apply<kOperator>(first_a, first_b); });
  }
}

void binary(Operator op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
            int64_t count) {
  using enum Operator;
  static constexpr decltype(&combine<kAdd>) kLoops[] = {
      combine<kAdd>, combine<kSub>, combine<kMul>, combine<kDiv>, combine<kMax>, combine<kMin>};
  kLoops[static_cast<int>(op)](a, a_step, b, b_step, y, count);
}

void scale_rows(float* x, int64_t stride, int64_t rows, int64_t columns, const float* factors) {
  for (int64_t row = 0; row < rows; ++row, x += stride) {
    const Vec factor = splat(factors[row]);
    for_each_span(columns, [&](auto span) { span.put(span.get(x) * factor, x); });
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
  table.scale_rows = scale_rows;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
