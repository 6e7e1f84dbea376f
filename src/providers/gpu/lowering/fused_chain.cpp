#include "providers/gpu/lowering/fused_chain.h"

#include <map>

#include "base/format.h"
#include "ops/training/training.h"
#include "passes/rewrite.h"
#include "providers/gpu/device/dialect.h"

namespace onward::gpu {
namespace {

using enum DType;

constexpr std::string_view kHelpers = R"(
FUNCTION i64 power_of_integers(i64 base, i64 exponent) {
  if (exponent < 0) return base == 0 ? (i64)((u64)1 << 63) : base == 1 || base == -1 ? exponent & 1 ? base : 1 : 0;
  u64 result = 1;
  for (u64 factor = base; exponent != 0; exponent >>= 1, factor *= factor) {
    if (exponent & 1) result *= factor;
  }
  return result;
}

// The polynomial is the logarithm to base 2 of the normal distribution's tail. Up to 4, that is then
// right to 4 parts in a million, which is a hundredth of float16's last place.
FUNCTION float narrow_gelu(float x) {
  const float a = fmin(fabs(x), 10.0f);
  float q = fma(a, -1.48520121e-6f, 5.56968189e-5f);
  q = fma(a, fma(a, fma(a, q, -8.91773903e-4f), 8.38245265e-3f), -5.37511371e-2f);
  q = fma(a, fma(a, fma(a, q, -4.58633900e-1f), -1.15119481f), -1.0f);
  return fma(-a, exp2(q), x < 0 ? 0 : x);
}
)";

/// In these expressions, {0} to {2} are the operands, and {3} is an unsigned type in which an
/// integer's overflow wraps.
struct Expressions {
  std::string_view of_floats;
  /// This is given only if it differs from the expression for floats.
  std::string_view of_integers = {};
};

const Expressions* expressions_of(const Node& node) {
  static const std::map<std::string_view, Expressions> all = {
      {"Abs", {"fabs({0})", "{0} > 0 ? ({3}){0} : 0 - ({3}){0}"}},
      {"Acos", {"acos({0})"}},
      {"Acosh", {"acosh({0})"}},
      {"Add", {"{0} + {1}", "({3}){0} + ({3}){1}"}},
      {"And", {"{0} & {1}"}},
      {"Asin", {"asin({0})"}},
      {"Asinh", {"asinh({0})"}},
      {"Atan", {"atan({0})"}},
      {"Atanh", {"atanh({0})"}},
      {"BitwiseAnd", {"{0} & {1}"}},
      {"BitwiseNot", {"~{0}"}},
      {"BitwiseOr", {"{0} | {1}"}},
      {"BitwiseXor", {"{0} ^ {1}"}},
      {"Ceil", {"ceil({0})"}},
      {"Cos", {"cos({0})"}},
      {"Cosh", {"cosh({0})"}},
      {"Equal", {"{0} == {1}"}},
      {"Erf", {"erf({0})"}},
      {"Exp", {"exp({0})"}},
      {"Expm1", {"expm1({0})"}},
      {"Floor", {"floor({0})"}},
      {"Greater", {"{0} > {1}"}},
      {"GreaterOrEqual", {"{0} >= {1}"}},
      {"IsNaN", {"{0} != {0}"}},
      {"Less", {"{0} < {1}"}},
      {"LessOrEqual", {"{0} <= {1}"}},
      {"Log", {"log({0})"}},
      {"Log1p", {"log1p({0})"}},
      {"Max", {"LARGER({0}, {1})"}},
      {"Min", {"SMALLER({0}, {1})"}},
      {"Mul", {"{0} * {1}", "({3}){0} * ({3}){1}"}},
      {"Neg", {"-{0}", "0 - ({3}){0}"}},
      {"Not", {"!{0}"}},
      {"Or", {"{0} | {1}"}},
      {"Reciprocal", {"1 / {0}"}},
      {"Round", {"rint({0})"}},
      {"Sign", {"{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"}},
      {"Sin", {"sin({0})"}},
      {"Sinh", {"sinh({0})"}},
      {"Sqrt", {"sqrt({0})"}},
      {"Sub", {"{0} - {1}", "({3}){0} - ({3}){1}"}},
      {"Tan", {"tan({0})"}},
      {"Tanh", {"tanh({0})"}},
      {"Where", {"{0} ? {1} : {2}"}},
      {"Xor", {"{0} ^ {1}"}},
  };
  const auto it = all.find(node.op().name);
  const bool is_variadic = (node.is("Max") || node.is("Min")) && node.inputs().size() != 2;
  return it != all.end() && !is_variadic ? &it->second : nullptr;
}

std::string_view wrapping_type(DType dtype) { return compute_type(wrapping(dtype)); }

/// Casts as `convert_number` does on the host.
std::string cast(const std::string& x, DType from, DType to) {
  if (to == kBool) return text("{} != 0", x);
  if (to != widened(to))
    return decoded(to,
                   encoded(to, text("{}({})", from == kFloat64 ? "to_odd_float" : "(float)", x)));
  if (!is_float(from) || is_float(to)) return x;
  std::string wide = text("fabs({0}) < 9223372036854775808.0f ? (i64){0} : {1}", x, lowest(kInt64));
  if (to != kUInt64) return wide;
  return text("{0} >= 0 && {0} < 18446744073709551616.0f ? (u64){0} : (u64)({1})", x, wide);
}

std::string is_infinite(const Node& node, const std::string& x) {
  const DType dtype = node.input(0)->dtype();
  return text("({1} && {0} == {2}) || ({3} && {0} == {4})", x, node.flag("detect_negative") ? 1 : 0,
              lowest(dtype), node.flag("detect_positive") ? 1 : 0, highest(dtype));
}

std::string shift(const Node& node, const Strings& x) {
  const DType dtype = node.input(0)->dtype();
  const int bits = info(dtype).bits;
  if (node.choice("direction", {"RIGHT", "LEFT"}) == 0)
    return text("(u64){1} < {2} ? {0} >> {1} : {0} >> {3} >> 1", x[0], x[1], bits, bits - 1);
  return text("(u64){1} < {2} ? ({3}){0} << {1} : 0", x[0], x[1], bits, wrapping_type(dtype));
}

class Writer {
 public:
  explicit Writer(const std::shared_ptr<const OpRegistry>& ops) : ops_(ops) {}

  /// Returns the name of the last node's result.
  std::string write(std::map<const Value*, std::string> names, std::span<const Node* const> nodes,
                    const Value* result) {
    const auto name_of = [&](const Value* x) {
      const auto it = names.find(x);
      return it != names.end() ? it->second : declare(x->dtype(), literal(*x->constant()));
    };
    for (const Node* node : nodes) {
      Strings operands;
      for (const Value* x : node->inputs()) operands.push_back(name_of(x));
      names[node->output()] = declare(node->output()->dtype(), expression(*node, operands));
    }
    return name_of(result);
  }

  FusedChain fused_chain;

 private:
  std::string declare(DType dtype, const std::string& value) {
    std::string name = text("t{}", count_++);
    fused_chain.statements +=
        text("const {0} {1} = ({0})({2});\n", compute_type(dtype), name, value);
    return name;
  }

  std::string expression(const Node& node, Strings x) {
    const DType dtype = node.input(0)->dtype();
    if (const Expressions* known = expressions_of(node)) {
      const bool is_own = is_integer(dtype) && !known->of_integers.empty();
      x.resize(3);
      return detail::format_printable(is_own ? known->of_integers : known->of_floats, x[0], x[1],
                                      x[2], wrapping_type(dtype));
    }
    if (node.is("Cast")) return cast(x[0], dtype, node.output()->dtype());
    if (node.is("Gelu") && size_of(dtype) == 2 && node.string("approximate") == "none")
      return text("narrow_gelu({})", x[0]);
    if (node.is("IsInf")) return is_infinite(node, x[0]);
    if (node.is("BitShift")) return shift(node, x);
    if (node.is("Div") || node.is("Mod")) return division(node, x[0], x[1]);
    if (node.is("Pow")) {
      return is_float(dtype) ? text("pow({}, ({}){})", x[0], compute_type(dtype), x[1])
                             : text("power_of_integers({}, {})", x[0], x[1]);
    }
    return decomposed(node, x);
  }

  std::string division(const Node& node, const std::string& a, const std::string& b) {
    const DType dtype = node.input(0)->dtype();
    if (is_float(dtype) && node.is("Div")) return text("{} / {}", a, b);
    std::string rest = text("fmod({}, {})", a, b);
    if (is_integer(dtype)) {
      fused_chain.may_fail = true;
      fused_chain.statements += text("if ({} == 0) FAIL(0);\n", b);
      // The lowest integer over -1 would overflow.
      const std::string is_odd = text(
          "{0} == 0 || {1}", b, is_signed_integer(dtype) ? text("{} == -1", b) : std::string("0"));
      if (node.is("Div"))
        return text("{2} ? 0 - ({3}){0} : ({3})({0} / {1})", a, b, is_odd, wrapping_type(dtype));
      rest = text("{2} ? 0 : {0} % {1}", a, b, is_odd);
    }
    if (node.flag("fmod")) return rest;
    rest = declare(dtype, rest);
    return text("{0} == 0 ? {2} : ({0} > 0) != ({1} > 0) ? {0} + {1} : {0}", rest, b,
                is_float(dtype) ? text("copysign({}, {})", rest, b) : rest);
  }

  /// A composite is taken apart in float32 or more, so that its constants are not rounded to 16
  /// bits.
  std::string decomposed(const Node& node, const Strings& operands) {
    Graph graph(ops_);
    std::map<const Value*, std::string> names;
    Values inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      inputs.push_back(graph.add_input({}, {{widened(node.input(i)->dtype())}, Dims()}));
      names[inputs.back()] = operands[i];
    }
    Node& whole = Builder(graph).copy(node, inputs);
    Builder b(graph, &whole);
    const Value* result = decompose(b, whole).values.at(0);
    std::vector<const Node*> parts;
    for (const Node& part : graph.nodes()) {
      if (&part != &whole) parts.push_back(&part);
    }
    return write(std::move(names), parts, result);
  }

  const std::shared_ptr<const OpRegistry>& ops_;
  int count_ = 0;
};

}  // namespace

bool is_expressible(const Node& node) {
  if (!node.op().is(kElementwise) || node.inputs().size() > kMaxChainInputs) return false;
  const bool has_integer_base = is_integer(node.input(0)->dtype());
  if (node.is("Pow")) return !has_integer_base || is_integer(node.input(1)->dtype());
  // Its decomposition goes through float64, which not every device has.
  if (node.is("Shrink")) return !has_integer_base;
  return expressions_of(node) != nullptr || node.op().decompose || node.is("Cast") ||
         node.is("IsInf") || node.is("BitShift") || node.is("Div") || node.is("Mod");
}

FusedChain fused_chain_of(const Chain& chain, const std::shared_ptr<const OpRegistry>& ops) {
  std::map<const Value*, std::string> names;
  for (size_t i = 0; i < chain.inputs.size(); ++i) names[chain.inputs[i]] = text("v{}", i);
  Writer writer(ops);
  const std::string result =
      writer.write(std::move(names), chain.nodes, chain.nodes.back()->output());
  writer.fused_chain.statements += text("result = {};\n", result);
  return std::move(writer.fused_chain);
}

std::string adam_statements() {
  std::string statements;
  int index = 0;
  static_assert(ops::kAdamSettings == 9);
  for (const char* name : {"coupled_decay", "alpha", "alpha_rest", "beta", "beta_rest", "kept",
                           "step_size", "root_factor", "epsilon"})
    statements += text("const x4_t {} = x4({});\n", name, index++);
  return statements + R"(
    const x0_t gradient = v1 * v5 + v0 * coupled_decay;
    const x0_t first = v2 * alpha + gradient * alpha_rest;
    const x0_t second = v3 * beta + gradient * gradient * beta_rest;
    result = v6 ? v0 * kept - step_size * first / (sqrt(second) * root_factor + epsilon) : v0;
    result1 = v6 ? first : v2;
    result2 = v6 ? second : v3;
  )";
}

std::string_view fused_chain_helpers() { return kHelpers; }

}  // namespace onward::gpu
