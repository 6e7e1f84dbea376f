// Arithmetic, comparison, logic and casts. Strides do the broadcasting.

#include <bit>
#include <cmath>

#include "providers/common/strided_walk.h"
#include "providers/dml/kernels/elementwise/activations.h"
#include "providers/dml/kernels/fused.h"

namespace onward::dml {
namespace {

using enum OperatorType;

DType integer_of(size_t bytes, bool is_signed) {
  using enum DType;
  return (is_signed ? std::array{kInt8, kInt16, kInt32, kInt64}
                    : std::array{kUInt8, kUInt16, kUInt32, kUInt64})[std::countr_zero(bytes)];
}

bool is_signed(DType dtype) { return dtype == integer_of(size_of(dtype), true); }

/// Returns the first `count` inputs and then the output, all of one shape with as few axes as can
/// be.
std::vector<Operand> operands_of(const Task& t, size_t count) {
  const Shape shape = t.s.out_shape();
  std::vector<Ints> strides(count);
  for (size_t i = 0; i < count; ++i)
    strides[i] = broadcast_strides(t.s.shape(i), std::ssize(shape));
  const StridedWalk walk(shape, strides);
  std::vector<Operand> operands(count + 1, t.output(0, walk.sizes));
  for (size_t i = 0; i < count; ++i) operands[i] = t.input(i, walk.sizes, walk.strides[i]);
  return operands;
}

/// `more` are the fields after the tensors.
template <OperatorType kType, class... More>
OperatorTable::Describe unary(More... more) {
  return [=](Task& t) {
    const auto x = operands_of(t, 1);
    t.description.add<kType>(x[0], x[1], more...);
  };
}

OperatorTable::Describe function(OperatorType type) {
  return [=](Task& t) {
    const auto x = operands_of(t, 1);
    t.description.add_as<ScaledUnaryDesc>(type, x[0], x[1], nullptr);
  };
}

OperatorTable::Describe binary(OperatorType type) {
  return [=](Task& t) {
    const auto x = operands_of(t, 2);
    t.description.add_as<BinaryDesc>(type, x[0], x[1], x[2]);
  };
}

/// DirectML's operators on bits take unsigned integers alone.
OperatorTable::Describe bitwise(OperatorType type) {
  return [=](Task& t) {
    auto x = operands_of(t, t.s.input_count());
    for (Operand& each : x) each.dtype = integer_of(size_of(each.dtype), false);
    type == kBitNot ? t.description.add<kBitNot>(x[0], x[1])
                    : t.description.add_as<BinaryDesc>(type, x[0], x[1], x[2]);
  };
}

void shift(Task& t) { binary(t.node.string("direction") == "LEFT" ? kShiftLeft : kShiftRight)(t); }

/// The reference leaves other shifts open.
bool is_plain_shift(const Node& node) {
  const Tensor* counts = node.input(1)->constant();
  const DType dtype = node.input(0)->dtype();
  return counts != nullptr && !is_signed(dtype) &&
         std::ranges::all_of(counts->to_ints(),
                             [&](int64_t n) { return n >= 0 && n < info(dtype).bits; });
}

void fused_add(Task& t) {
  const OperatorDesc* activation = fused_activation(t);
  const auto x = operands_of(t, 2);
  t.description.add<kAddAndActivate>(x[0], x[1], x[2], activation);
}

void power(Task& t) {
  const auto x = operands_of(t, 2);
  t.description.add<kPow>(x[0], x[1], x[2], nullptr);
}

void where(Task& t) {
  const auto x = operands_of(t, 3);
  t.description.add<kIf>(x[0], x[1], x[2], x[3]);
}

void is_infinite(Task& t) {
  const bool is_both = t.node.flag("detect_negative") && t.node.flag("detect_positive");
  unary<kIsInfinity>(is_both                          ? InfinityMode::kEither
                     : t.node.flag("detect_positive") ? InfinityMode::kPositive
                                                      : InfinityMode::kNegative)(t);
}

std::optional<double> bound_of(const Node& clip, size_t i) {
  return clip.input(i) != nullptr ? clip.input(i)->scalar() : (i == 1 ? -HUGE_VAL : HUGE_VAL);
}

void clip(Task& t) {
  const auto bound = [&](size_t i) { return static_cast<float>(bound_of(t.node, i).value()); };
  unary<kClip>(nullptr, bound(1), bound(2))(t);
}

bool has_constant_bounds(const Node& clip) {
  return bound_of(clip, 1).value_or(NAN) <= bound_of(clip, 2).value_or(NAN);
}

/// The reference does not say that integers wrap, so they are taken apart to make sure.
void cast(Task& t) {
  Operand x = t.input(0, {t.s.size()});
  Operand y = t.output(0, {t.s.size()});
  if (is_float(x.dtype) || is_float(y.dtype)) {
    t.description.add<kCast>(x, y);
  } else if (size_of(y.dtype) > size_of(x.dtype)) {
    y.dtype = integer_of(size_of(y.dtype), is_signed(x.dtype));
    t.description.add<kCast>(x, y);
  } else {
    x.strides = {static_cast<int64_t>(size_of(x.dtype) / size_of(y.dtype))};
    x.dtype = y.dtype;
    t.description.add<kIdentity>(raw(x), raw(y), nullptr);
  }
}

void range(Task& t) {
  const auto scalar = [&](size_t i) {
    Scalar number = {};
    std::copy_n(t.s.contents(i).bytes(), size_of(t.s.dtype()),
                reinterpret_cast<std::byte*>(&number));
    return number;
  };
  t.description.add<kSequence>(t.output(0, {t.s.out_size()}), data_type(t.s.dtype()), scalar(0),
                               scalar(2));
}

void add_functions(OperatorTable& table) {
  for (const auto& [op, type] :
       std::initializer_list<std::pair<const char*, OperatorType>>{{"Abs", kAbs},
                                                                   {"Acos", kAcos},
                                                                   {"Acosh", kAcosh},
                                                                   {"Asin", kAsin},
                                                                   {"Asinh", kAsinh},
                                                                   {"Atan", kAtan},
                                                                   {"Atanh", kAtanh},
                                                                   {"Ceil", kCeil},
                                                                   {"Cos", kCos},
                                                                   {"Cosh", kCosh},
                                                                   {"Erf", kErf},
                                                                   {"Exp", kExp},
                                                                   {"Floor", kFloor},
                                                                   {"Log", kLog},
                                                                   {"Reciprocal", kReciprocal},
                                                                   {"Sin", kSin},
                                                                   {"Sinh", kSinh},
                                                                   {"Sqrt", kSqrt},
                                                                   {"Tan", kTan}}) {
    table.add(op, kFloats, function(type));
  }
  table.add("Neg", kFloats, unary<kIdentity>(ScaleBias{-1, -0.0F}));
  table.add("Round", kFloats, unary<kRound>(RoundingMode::kHalvesToEven));
  table.add("Sign", kNumbers, unary<kSign>());
  table.add("IsNaN", kFloats, unary<kIsNan>());
  table.add("IsInf", kFloats, is_infinite, [](const Node& node) {
    return node.flag("detect_negative") || node.flag("detect_positive");
  });
  table.add("Clip", kFloats, clip, has_constant_bounds);
}

void add_logic(OperatorTable& table) {
  table.add("Equal", kNumbers | kBools, binary(kEquals));
  table.add("Greater", kNumbers, binary(kGreater));
  table.add("GreaterOrEqual", kNumbers, binary(kGreaterOrEqual));
  table.add("Less", kNumbers, binary(kLess));
  table.add("LessOrEqual", kNumbers, binary(kLessOrEqual));
  table.add("And", kBools, binary(kAnd));
  table.add("Or", kBools, binary(kOr));
  table.add("Xor", kBools, binary(kXor));
  table.add("Not", kBools, unary<kNot>());
  table.add("Where", kBools, where, [&](const Node& node) {
    return table.is_among(node.output()->dtype(), kNumbers | kBools);
  });
  table.add("BitwiseAnd", kWords | kNarrow, bitwise(kBitAnd));
  table.add("BitwiseOr", kWords | kNarrow, bitwise(kBitOr));
  table.add("BitwiseXor", kWords | kNarrow, bitwise(kBitXor));
  table.add("BitwiseNot", kWords | kNarrow, bitwise(kBitNot));
  table.add("BitShift", kWords | kNarrow, shift, is_plain_shift);
}

}  // namespace

void add_elementwise(OperatorTable& table) {
  add_functions(table);
  add_logic(table);
  const auto has_two = [](const Node& node) { return node.inputs().size() == 2; };
  table.add("Add", kFloats | kWords, binary(kAdd));
  table.add("Sub", kFloats | kWords, binary(kSubtract));
  table.add("Mul", kFloats | kWords, binary(kMultiply));
  table.add("Max", kFloats | kWords, binary(kMax), has_two);
  table.add("Min", kFloats | kWords, binary(kMin), has_two);
  // DirectML would not report an integer's division by zero.
  table.add("Div", kFloats, binary(kDivide));
  table.add("Pow", kFloats, power,
            [](const Node& node) { return node.input(0)->dtype() == node.input(1)->dtype(); });
  table.add(kFusedAdd, kFloats, fused_add);
  table.add("Range", kWords, range);
  // Lowering turns a cast to bool into a comparison.
  table.add("Cast", kRaw, cast, [&](const Node& node) {
    const DType from = node.input(0)->dtype();
    const DType to = node.output()->dtype();
    const bool narrows = is_integer(from) && is_integer(to) && size_of(to) < size_of(from) &&
                         data_type(from) != DataType::kUnknown;
    if (to == DType::kBool) return table.is_among(from, kNumbers | kBools);
    return table.has(to) && (narrows || table.has(from));
  });
}

}  // namespace onward::dml
