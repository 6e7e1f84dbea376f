// Arithmetic, comparison, logic and casts.

#include "ops/families.h"

namespace onward::ops {
namespace {

using MaybeDim = std::optional<Dim>;

/// Follows an operator through symbolic integers. `combine` gives none where it cannot tell.
auto follow(std::function<MaybeDim(const Dims&)> combine) {
  return [combine = std::move(combine)](Inference& c) {
    Dims result;
    for (int64_t i = 0; i < product(*c.out().shape).value(); ++i) {
      Dims operands;
      for (size_t input = 0; input < c.input_count(); ++input) {
        const auto& elements = c.in(input).elements;
        if (!elements) return;
        operands.push_back((*elements)[elements->size() == 1 ? 0 : i]);
      }
      const MaybeDim element = combine(operands);
      if (!element) return;
      result.push_back(*element);
    }
    c.out().elements = std::move(result);
  };
}

MaybeDim quotient(const Dims& x) {
  // Div truncates, which is rounding down only for these.
  const bool rounds_down = x[0].is_nonnegative() && x[1].is_nonnegative() && x[1] != 0;
  return rounds_down ? MaybeDim(x[0] / x[1]) : std::nullopt;
}

MaybeDim equal(const Dims& x) {
  if (x[0] == x[1]) return 1;
  return differ(x[0], x[1]) ? MaybeDim(0) : std::nullopt;
}

/// Returns 1 if `a` is surely less than `b`, 0 if surely not.
MaybeDim less(const Dim& a, const Dim& b) {
  if ((b - a - 1).is_nonnegative()) return 1;
  return (a - b).is_nonnegative() ? MaybeDim(0) : std::nullopt;
}

MaybeDim choose(const Dims& x) {
  return x[0].is_constant() ? MaybeDim(x[x[0] != 0 ? 1 : 2]) : std::nullopt;
}

void cast_elements(Inference& c) {
  // Narrowing could wrap, and a cast to bool would compare.
  if (c.out().type.dtype == DType::kInt64 || c.out().type.dtype == c.dtype(0)) same_elements(c);
}

void define_unary(OpRegistry& ops) {
  const auto add = [&](const char* name, int since, const char* signature) {
    ops.add({.name = name,
             .since = since,
             .signature = signature,
             .traits = kElementwise,
             .shapes = same_shape});
  };
  for (const char* name : {"Ceil", "Exp", "Floor", "Log", "Reciprocal", "Sqrt", "Tanh"}) {
    add(name, 6, "T:float -> T");
  }
  for (const char* name : {"Acos", "Asin", "Atan", "Cos", "Sin", "Tan"}) {
    add(name, 7, "T:float -> T");
  }
  for (const char* name : {"Acosh", "Asinh", "Atanh", "Cosh", "Sinh", "Erf"}) {
    add(name, 9, "T:float -> T");
  }
  add("Round", 11, "T:float -> T");
  add("Expm1", 29, "T:float -> T");
  add("Log1p", 29, "T:float -> T");
  add("Abs", 6, "T:number -> T");
  add("Neg", 6, "T:number -> T");
  add("Sign", 9, "T:number -> T");
  add("Not", 1, "bool -> bool");
  add("BitwiseNot", 18, "T:int -> T");
  add("IsNaN", 9, "float -> bool");
  ops.add({.name = "IsInf",
           .since = 10,
           .signature = "float -> bool",
           .attributes = {{"detect_negative", 1}, {"detect_positive", 1}},
           .traits = kElementwise,
           .shapes = same_shape});
}

void define_binary(OpRegistry& ops) {
  const auto add = [&](const char* name, int since, const char* signature, unsigned traits = 0,
                       std::function<MaybeDim(const Dims&)> combine = {},
                       Attributes attributes = {}) {
    OpDef op{name, since, signature, std::move(attributes), kElementwise | traits};
    op.shapes = broadcast_shapes;
    if (combine) op.elements = follow(std::move(combine));
    ops.add(std::move(op));
  };
  const char* arithmetic = "T:number, T -> T";
  add("Add", 7, arithmetic, kCommutative, [](const Dims& x) { return x[0] + x[1]; });
  add("Sub", 7, arithmetic, 0, [](const Dims& x) { return x[0] - x[1]; });
  add("Mul", 7, arithmetic, kCommutative, [](const Dims& x) { return x[0] * x[1]; });
  add("Div", 7, arithmetic, 0, quotient);
  add("Mod", 10, arithmetic, 0, {}, {{"fmod", 0}});

  const char* comparison = "T:number, T -> bool";
  add("Equal", 7, "T, T -> bool", kCommutative, equal);
  add("Less", 7, comparison, 0, [](const Dims& x) { return less(x[0], x[1]); });
  add("Greater", 7, comparison, 0, [](const Dims& x) { return less(x[1], x[0]); });
  add("LessOrEqual", 12, comparison, 0, [](const Dims& x) { return less(x[0], x[1] + 1); });
  add("GreaterOrEqual", 12, comparison, 0, [](const Dims& x) { return less(x[1], x[0] + 1); });

  for (const char* name : {"And", "Or", "Xor"}) add(name, 7, "bool, bool -> bool", kCommutative);
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    add(name, 18, "T:int, T -> T", kCommutative);
  }
  add("BitShift", 11, "T:int, T -> T", 0, {}, {"direction"});
  add("Where", 9, "bool, T, T -> T", 0, choose);
}

Expr fold_inputs(Builder& b, const Node& node, std::string_view binary) {
  Expr result = b(node.input(0));
  for (size_t i = 1; i < node.inputs().size(); ++i) result = result.with(binary, node.input(i));
  return result;
}

/// Providers need kernels for Max and Min of two inputs alone.
void define_variadic(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* binary, bool average = false) {
    ops.add({.name = name,
             .since = 8,
             .signature = "T:number... -> T",
             .traits = kElementwise | kCommutative,
             .shapes = broadcast_shapes,
             .decompose = [=](Builder& b, const Node& node) -> Values {
               if (node.is(binary) && node.inputs().size() == 2) return {};
               const Expr total = fold_inputs(b, node, binary);
               return {average ? total / static_cast<double>(node.inputs().size()) : total};
             }});
  };
  add("Max", "Max");
  add("Min", "Min");
  add("Sum", "Add");
  add("Mean", "Add", true);
}

void bit_cast_types(Inference& c) {
  const DType to = c.out().type.dtype = c.node.dtype("to");
  require(info(to).bits == info(c.dtype(0)).bits && to != DType::kString &&
              c.dtype(0) != DType::kString,
          "cannot reinterpret {} as {}", c.dtype(0), to);
}

/// Providers need kernels only for operands of 32 bits or more.
Values widen_power(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  for (Value*& input : inputs) {
    if (is_integer(input->dtype()) && size_of(input->dtype()) < 4)
      input = b(input).cast(DType::kInt32);
  }
  if (inputs == node.inputs()) return {};
  return {b.op("Pow", inputs).cast(node.output()->dtype())};
}

void define_casts(OpRegistry& ops) {
  ops.add({.name = "BitCast",
           .since = 26,
           .signature = "any -> *",
           .attributes = {"to"},
           .traits = kElementwise,
           .types = bit_cast_types,
           .shapes = same_shape});
  ops.add({.name = "Cast",
           .since = 6,
           .signature = "any -> *",
           .attributes = {"to", {"saturate", 1}, {"round_mode", "up"}},
           .traits = kElementwise,
           .types = [](Inference& c) { c.out().type.dtype = c.node.dtype("to"); },
           .shapes = same_shape,
           .elements = cast_elements});
  ops.add({.name = "CastLike",
           .since = 15,
           .signature = "any, T -> T",
           .attributes = {{"saturate", 1}, {"round_mode", "up"}},
           .shapes = same_shape,
           .decompose = [](Builder& b, const Node& node) -> Values {
             Attributes attributes = node.attributes();
             attributes.emplace_back("to", node.output()->dtype());
             return {b.op("Cast", {node.input(0)}, std::move(attributes))};
           }});
}

}  // namespace

void define_arithmetic(OpRegistry& ops) {
  define_unary(ops);
  define_binary(ops);
  ops.add({.name = "Pow",
           .since = 7,
           .signature = "T:number, number -> T",
           .traits = kElementwise,
           .shapes = broadcast_shapes,
           .decompose = widen_power});
  define_variadic(ops);
  define_casts(ops);
}

}  // namespace onward::ops
