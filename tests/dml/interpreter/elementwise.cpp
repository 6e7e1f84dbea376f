// DML_ELEMENT_WISE_* and DML_ACTIVATION_*, and the cast.

#include <algorithm>
#include <cmath>
#include <map>

#include "operator.h"

namespace onward::dml::interpreter {
namespace {

using enum OperatorType;
using Binary = std::function<Number(Number, Number)>;

constexpr unsigned kLogical = bit(DataType::kUInt8) | bit(DataType::kUInt32);

/// Returns an empty function unless the operator is an activation.
Function activation(const OperatorDesc& d) {
  const auto alpha = [&] { return static_cast<double>(as<AlphaDesc>(d).Alpha); };
  switch (d.Type) {
    case kCelu:
      return [a = alpha()](double x) {
        return std::fmax(0, x) + std::fmin(0, a * (std::exp(x / a) - 1));
      };
    case kElu:
      return [a = alpha()](double x) { return x >= 0 ? x : a * (std::exp(x) - 1); };
    case kHardSigmoid:
      return [a = alpha(), b = as<AlphaBetaDesc>(d).Beta](double x) {
        return std::fmax(0, std::fmin(a * x + b, 1));
      };
    case kLeakyRelu:
      return [a = alpha()](double x) { return x >= 0 ? x : a * x; };
    case kRelu:
      return [](double x) { return std::fmax(0, x); };
    case kScaledElu:
      return [a = alpha(), g = as<ScaledEluDesc>(d).Gamma](double x) {
        return g * (x > 0 ? x : a * std::exp(x) - a);
      };
    case kSigmoid:
      return [](double x) { return 1 / (1 + std::exp(-x)); };
    case kSoftplus:
      expect(as<SoftplusDesc>(d).Steepness >= 1, "Steepness may not be below 1");
      return
          [s = as<SoftplusDesc>(d).Steepness](Number x) { return std::log1p(std::exp(s * x)) / s; };
    case kSoftsign:
      return [](double x) { return x / (1 + std::abs(x)); };
    case kTanh:
      return [](double x) { return std::tanh(x); };
    case kThresholdedRelu:
      return [a = alpha()](double x) { return x > a ? x : 0; };
    default:
      return {};
  }
}

/// These operators take floats and a ScaleBias.
const std::map<OperatorType, double (*)(double)> kFunctions = {
    {kAbs, fabs},    {kAcos, acos},   {kAcosh, acosh},
    {kAsin, asin},   {kAsinh, asinh}, {kAtan, atan},
    {kAtanh, atanh}, {kCeil, ceil},   {kCos, cos},
    {kCosh, cosh},   {kErf, erf},     {kExp, exp},
    {kFloor, floor}, {kLog, log},     {kReciprocal, [](double x) { return 1 / x; }},
    {kSin, sin},     {kSinh, sinh},   {kSqrt, sqrt},
    {kTan, tan}};

Function after(const ScaleBias* given, Function f) {
  if (given == nullptr) return f;
  return [f = std::move(f), numbers = *given](Number x) {
    return f(x * numbers.Scale + numbers.Bias);
  };
}

/// Without `results`, the output has the input's type.
bool unary(const OperatorDesc& d, Operator& op, unsigned types, Function f, unsigned results = 0) {
  const View x = op.input(as<UnaryDesc>(d).InputTensor, types);
  expect(op.output(as<UnaryDesc>(d).OutputTensor, results != 0 ? results : bit(x.type)).sizes ==
             x.sizes,
         "the input and the output must have the same Sizes");
  op.compute = [f = std::move(f)](std::vector<Numbers> in) {
    std::ranges::transform(in[0], in[0].begin(), f);
    return in;
  };
  return true;
}

bool binary(const OperatorDesc& d, Operator& op, unsigned types, Binary f, unsigned results = 0) {
  const auto& fields = as<BinaryDesc>(d);
  const View a = op.input(fields.ATensor, types);
  expect(op.input(fields.BTensor, bit(a.type)).sizes == a.sizes &&
             op.output(fields.OutputTensor, results != 0 ? results : bit(a.type)).sizes == a.sizes,
         "A, B and the output must have the same Sizes");
  op.compute = [f = std::move(f)](const std::vector<Numbers>& in) {
    std::vector<Numbers> out = {in[0]};
    std::ranges::transform(in[0], in[1], out[0].begin(), f);
    return out;
  };
  return true;
}

template <class F>
Binary on_bits(F f) {
  return [f](Number a, Number b) {
    return static_cast<Number>(f(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  };
}

bool choose(const IfDesc& d, Operator& op) {
  const View condition = op.input(d.ConditionTensor, bit(DataType::kUInt8));
  const View a = op.input(d.ATensor, kUpTo32 | op.wide());
  expect(a.sizes == condition.sizes && op.input(d.BTensor, bit(a.type)).sizes == a.sizes &&
             op.output(d.OutputTensor, bit(a.type)).sizes == a.sizes,
         "all four tensors must have the same Sizes");
  op.compute = [](const std::vector<Numbers>& in) {
    std::vector<Numbers> out = {in[1]};
    for (size_t i = 0; i < in[0].size(); ++i) out[0][i] = in[in[0][i] != 0 ? 1 : 2][i];
    return out;
  };
  return true;
}

bool sequence(const SequenceDesc& d, Operator& op) {
  const View y = op.output(d.OutputTensor, kUpTo32 | op.wide());
  expect(d.ValueDataType == y.type, "ValueDataType must be the output's");
  op.compute = [count = count_of(y.sizes), start = number_in(d.ValueStart, y.type),
                delta = number_in(d.ValueDelta, y.type)](const auto&) {
    Numbers numbers(count);
    for (int64_t i = 0; i < count; ++i) numbers[i] = start + delta * i;
    return std::vector<Numbers>{numbers};
  };
  return true;
}

bool read_unary(const OperatorDesc& d, Operator& op) {
  const unsigned numbers = kUpTo32 | op.wide();
  const auto scale_bias = [&] { return as<ScaledUnaryDesc>(d).ScaleBias; };
  const Function same = [](Number x) { return x; };
  if (const Function f = activation(d)) return unary(d, op, kFloats, f);
  if (const auto f = kFunctions.find(d.Type); f != kFunctions.end())
    return unary(d, op, kFloats, after(scale_bias(), f->second));
  switch (d.Type) {
    case kIdentity:
      return unary(d, op, scale_bias() != nullptr ? kFloats : numbers, after(scale_bias(), same));
    case kCast:
      return unary(d, op, kUpTo32 | kWide, same, kUpTo32 | kWide);
    case kClip:
      return unary(
          d, op, kFloats,
          after(scale_bias(), [low = as<ClipDesc>(d).Min, high = as<ClipDesc>(d).Max](Number x) {
            return std::fmax(low, std::fmin(x, high));
          }));
    case kRound:
      expect(as<RoundDesc>(d).RoundingMode == RoundingMode::kHalvesToEven,
             "the interpreter lacks this RoundingMode");
      return unary(d, op, kFloats, [](double x) { return std::nearbyint(x); });
    case kSign:
      return unary(d, op, numbers, [](Number x) { return x < 0 ? -1 : x > 0 ? 1 : 0; });
    case kIsNan:
      return unary(
          d, op, kFloats, [](Number x) { return std::isnan(x); }, bit(DataType::kUInt8));
    case kIsInfinity:
      return unary(
          d, op, kFloats,
          [mode = as<IsInfinityDesc>(d).InfinityMode](Number x) {
            return std::isinf(x) &&
                   mode != (x > 0 ? InfinityMode::kNegative : InfinityMode::kPositive);
          },
          bit(DataType::kUInt8));
    case kNot:
      return unary(d, op, kLogical, [](Number x) { return x == 0; });
    case kBitNot:
      return unary(d, op, kUnsigned | op.wide(),
                   [](Number x) { return ~static_cast<uint64_t>(x); });
    default:
      return false;
  }
}

bool read_binary(const OperatorDesc& d, Operator& op) {
  const unsigned numbers = kUpTo32 | op.wide();
  const unsigned sums = kFloats | kWords | op.wide();
  const unsigned bits = kUnsigned | (op.wide() & bit(DataType::kUInt64));
  switch (d.Type) {
    case kAdd:
      return binary(d, op, sums, std::plus());
    case kAddAndActivate:
      return binary(d, op, kFloats,
                    [f = fused_activation(as<AddDesc>(d).FusedActivation)](Number a, Number b) {
                      return f(a + b);
                    });
    case kSubtract:
      return binary(d, op, sums, std::minus());
    case kMultiply:
      return binary(d, op, sums, std::multiplies());
    case kDivide:
      return binary(d, op, kFloats, std::divides());
    case kMax:
      return binary(d, op, numbers, [](Number a, Number b) { return std::fmax(a, b); });
    case kMin:
      return binary(d, op, numbers, [](Number a, Number b) { return std::fmin(a, b); });
    case kPow:
      return binary(d, op, kFloats,
                    [f = after(as<PowerDesc>(d).ScaleBias, [](Number x) { return x; })](
                        Number a, double b) { return std::pow(static_cast<double>(f(a)), b); });
    case kEquals:
      return binary(d, op, numbers, std::equal_to(), kLogical);
    case kGreater:
      return binary(d, op, numbers, std::greater(), kLogical);
    case kGreaterOrEqual:
      return binary(d, op, numbers, std::greater_equal(), kLogical);
    case kLess:
      return binary(d, op, numbers, std::less(), kLogical);
    case kLessOrEqual:
      return binary(d, op, numbers, std::less_equal(), kLogical);
    case kAnd:
      return binary(d, op, kLogical, std::logical_and());
    case kOr:
      return binary(d, op, kLogical, std::logical_or());
    case kXor:
      return binary(d, op, kLogical, [](Number a, Number b) { return (a != 0) != (b != 0); });
    case kBitAnd:
      return binary(d, op, bits, on_bits(std::bit_and()));
    case kBitOr:
      return binary(d, op, bits, on_bits(std::bit_or()));
    case kBitXor:
      return binary(d, op, bits, on_bits(std::bit_xor()));
    case kShiftLeft:
      return binary(d, op, bits, on_bits([](uint64_t a, uint64_t b) { return a << b % 64; }));
    case kShiftRight:
      return binary(d, op, bits, on_bits([](uint64_t a, uint64_t b) { return a >> b % 64; }));
    default:
      return false;
  }
}

}  // namespace

Function fused_activation(const OperatorDesc* description) {
  if (description == nullptr) return [](Number x) { return x; };
  const auto& tensors = as<UnaryDesc>(*description);
  expect(tensors.InputTensor == nullptr && tensors.OutputTensor == nullptr,
         "a fused activation's tensors must be null");
  Function f = activation(*description);
  expect(f != nullptr, "this operator cannot be fused");
  return f;
}

bool read_elementwise(const OperatorDesc& d, Operator& op) {
  if (d.Type == kIf) return choose(as<IfDesc>(d), op);
  if (d.Type == kSequence) return sequence(as<SequenceDesc>(d), op);
  return read_unary(d, op) || read_binary(d, op);
}

}  // namespace onward::dml::interpreter
