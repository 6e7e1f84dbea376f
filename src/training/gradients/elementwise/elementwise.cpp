// Where a function has a corner, the gradient there is PyTorch's.

#include <numbers>

#include "ops/elementwise/activations.h"
#include "ops/random/dropout.h"
#include "ops/training/training.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

Expr is_above(Expr x, double bound) { return x.with("Greater", x.like(bound)); }
Expr is_below(Expr x, double bound) { return x.with("Less", x.like(bound)); }

/// A Unary holds what the gradient of a function of one number is given.
struct Unary {
  const Node& node;
  Expr x;
  Expr y;
  Expr dy;

  Expr unless_positive(Expr slope) const {
    return x.builder().where(is_above(x, 0), dy, dy * slope);
  }
};

void add_unary(Gradients& gradients, const char* op, Expr (*formula)(const Unary&)) {
  gradients[op] = {.rule =
                       [formula](const Backward& g) {
                         g.give(0, formula({g.node, g.x(), g.y(), g.dy()}));
                       },
                   .inputs = 1};
}

void add_functions(Gradients& gradients) {
  using U = const Unary&;
  const auto add = [&](const char* op, Expr (*formula)(U)) { add_unary(gradients, op, formula); };
  add("Abs", [](U u) { return u.dy * u.x.then("Sign"); });
  add("Neg", [](U u) { return u.dy.then("Neg"); });
  add("Reciprocal", [](U u) { return (u.dy * u.y * u.y).then("Neg"); });
  add("Sqrt", [](U u) { return u.dy / (u.y * 2); });
  add("Exp", [](U u) { return u.dy * u.y; });
  add("Expm1", [](U u) { return u.dy * (u.y + 1); });
  add("Log", [](U u) { return u.dy / u.x; });
  add("Log1p", [](U u) { return u.dy / (u.x + 1); });
  add("Erf", [](U u) {
    return u.dy * (u.x * u.x).then("Neg").then("Exp") * (2 * std::numbers::inv_sqrtpi);
  });
  add("Sin", [](U u) { return u.dy * u.x.then("Cos"); });
  add("Cos", [](U u) { return u.dy * u.x.then("Sin").then("Neg"); });
  add("Tan", [](U u) { return u.dy * (u.y * u.y + 1); });
  add("Asin", [](U u) { return u.dy / (1 - u.x * u.x).then("Sqrt"); });
  add("Acos", [](U u) { return u.dy / (1 - u.x * u.x).then("Sqrt").then("Neg"); });
  add("Atan", [](U u) { return u.dy / (u.x * u.x + 1); });
  add("Sinh", [](U u) { return u.dy * u.x.then("Cosh"); });
  add("Cosh", [](U u) { return u.dy * u.x.then("Sinh"); });
  add("Tanh", [](U u) { return u.dy * (1 - u.y * u.y); });
  add("Asinh", [](U u) { return u.dy / (u.x * u.x + 1).then("Sqrt"); });
  add("Acosh", [](U u) { return u.dy / (u.x * u.x - 1).then("Sqrt"); });
  add("Atanh", [](U u) { return u.dy / (1 - u.x * u.x); });
}

/// Their decompositions would keep more alive, or multiply an infinity by zero.
void add_activations(Gradients& gradients) {
  using U = const Unary&;
  const auto add = [&](const char* op, Expr (*formula)(U)) { add_unary(gradients, op, formula); };
  add("Relu", [](U u) { return only_where(is_above(u.y, 0), u.dy); });
  add("Sigmoid", [](U u) { return u.dy * u.y * (1 - u.y); });
  add("Softplus", [](U u) { return u.dy * u.x.then("Sigmoid"); });
  add("Gelu", [](U u) { return u.dy * u.x.then(ops::kGeluSlope, u.node.attributes()); });
  add("LeakyRelu", [](U u) { return u.unless_positive(u.x.like(u.node.real("alpha"))); });
  add("Elu", [](U u) { return u.unless_positive(u.y + u.node.real("alpha")); });
  add("Celu", [](U u) { return u.unless_positive(u.y / u.node.real("alpha") + 1); });
  add("Selu", [](U u) {
    const double gamma = u.node.real("gamma");
    return u.unless_positive(u.y / gamma + u.node.real("alpha")) * gamma;
  });
  add("HardSigmoid", [](U u) {
    return only_where(is_above(u.y, 0), only_where(is_below(u.y, 1), u.dy * u.node.real("alpha")));
  });
  add("HardSwish", [](U u) {
    return only_where(is_above(u.x, -3),
                      u.x.builder().where(is_below(u.x, 3), u.dy * (u.x / 3 + 0.5), u.dy));
  });
  add("Swish", [](U u) {
    const double alpha = u.node.real("alpha");
    const Expr gate = (u.x * alpha).then("Sigmoid");
    return u.dy * (gate + u.y * alpha * (1 - gate));
  });
}

void clip(const Backward& g) {
  Expr dy = g.dy();
  Expr x = g.x();
  const auto bound = [&](size_t i) { return g.x(i).reshape({}); };
  const auto take = [&](size_t i, Expr value, const char* comparison) {
    const auto is_bound = [&] { return value.with(comparison, bound(i)); };
    if (g.wants(i)) {
      g.give(i, only_where(is_bound(), dy).then("ReduceSum").reshape_to(g.shape_of(g.x(i))));
    }
    dy = g.b.where(is_bound(), dy.like(0), dy);
  };
  if (g.node.input(2) != nullptr)
    take(2, g.node.input(1) != nullptr ? x.with("Max", bound(1)) : x, "Greater");
  if (g.node.input(1) != nullptr) take(1, x, "Less");
  g.give(0, dy);
}

void power(const Backward& g) {
  const Expr x = g.x();
  const Expr exponent = g.x(1).cast(x->dtype());
  const Expr zero = x.like(0);
  g.give_summed(0, g.b.where(exponent.with("Equal", zero), zero,
                             g.dy() * exponent * x.with("Pow", exponent - 1)));
  const Expr slope = g.b.where(x.with("Equal", zero), zero, g.y() * x.then("Log"));
  g.give_summed(1, (g.dy() * slope).cast(g.x(1)->dtype()));
}

/// Equal operands share.
void extreme(const Backward& g) {
  Expr count = matches(g.x(), g.y());
  for (size_t i = 1; i < g.node.inputs().size(); ++i) count = count + matches(g.x(i), g.y());
  for (size_t i = 0; i < g.node.inputs().size(); ++i) {
    g.give_summed(i, only_where(g.x(i).with("Equal", g.y()), g.dy() / count));
  }
}

void add_arithmetic(Gradients& gradients) {
  const auto add = [&](const char* op, std::pair<Expr, Expr> (*formula)(const Backward&)) {
    gradients[op] = {[formula](const Backward& g) {
      const auto [left, right] = formula(g);
      g.give_summed(0, left);
      g.give_summed(1, right);
    }};
  };
  using G = const Backward&;
  add("Add", [](G g) { return std::pair(g.dy(), g.dy()); });
  add("Sub", [](G g) { return std::pair(g.dy(), g.dy().then("Neg")); });
  add("Mul", [](G g) { return std::pair(g.dy() * g.x(1), g.dy() * g.x(0)); });
  add("Div", [](G g) { return std::pair(g.dy() / g.x(1), (g.dy() * g.y() / g.x(1)).then("Neg")); });
  add("Mod",
      [](G g) { return std::pair(g.dy(), g.dy() * ((g.y() - g.x()) / g.x(1)).then("Round")); });
  add("PRelu", [](G g) {
    const Expr is_positive = is_above(g.x(), 0);
    return std::pair(g.b.where(is_positive, g.dy(), g.dy() * g.x(1)),
                     g.b.where(is_positive, g.x().like(0), g.dy() * g.x()));
  });
  gradients["Pow"] = {power};
  gradients["Max"] = gradients["Min"] = {extreme};
  gradients["Clip"] = {clip};
  gradients["Where"] = {[](G g) {
    g.give_summed(1, only_where(g.x(), g.dy()));
    g.give_summed(2, g.b.where(g.x(), g.dy().like(0), g.dy()));
  }};
}

bool is_only_dequantized(const Node& quantize, Gradient::OnPath is_on_path) {
  return !is_on_path(quantize.input(1)) &&
         std::ranges::all_of(quantize.output()->uses(), [&](const Use& use) {
           return use.node->op().is(kReadsShape) ||
                  (use.node->is("DequantizeLinear") && use.node->input(1) == quantize.input(1));
         });
}

/// Quantizing and dequantizing passes the gradient straight through, except where it saturates, and
/// so is more than half a step out.
void fake_quantization(const Backward& g) {
  const Expr x = g.b(g.x()->producer()->input(0));
  const Expr ones = g.x().like(1).with("Expand", g.shape_of(x));
  const Expr step = g.b.op("DequantizeLinear", {ones, g.x(1)}, g.node.attributes());
  const Expr error = (g.y() - x.cast(g.y()->dtype())).then("Abs");
  const Expr dx = is_float(g.x()->dtype())
                      ? g.dy()
                      : only_where(error.with("LessOrEqual", step.then("Abs") * 0.501), g.dy());
  g.give_to(x, dx.cast(x->dtype()));
}

void add_conversions(Gradients& gradients) {
  gradients["Cast"] = {[](const Backward& g) {
    if (is_float(g.x()->dtype())) g.give(0, g.dy().cast(g.x()->dtype()));
  }};
  gradients[ops::kKeyedDropout] = {[](const Backward& g) {
    g.give(0, g.b.op(ops::kKeyedDropout, {g.dy(), g.x(1)}, g.node.attributes()));
  }};
  gradients["QuantizeLinear"] = {
      .rule = [](const Backward&) {}, .accepts = is_only_dequantized, .quantizes = true};
  gradients["DynamicQuantizeLinear"] = {.quantizes = true};
  gradients["DequantizeLinear"] = {
      fake_quantization, [](const Node& node, Gradient::OnPath is_on_path) {
        const Node* quantize = node.input(0)->produced_by("QuantizeLinear");
        return quantize != nullptr && is_only_dequantized(*quantize, is_on_path);
      }};
}

}  // namespace

void add_elementwise_gradients(Gradients& gradients) {
  add_functions(gradients);
  add_activations(gradients);
  add_arithmetic(gradients);
  add_conversions(gradients);
  for (const char* op : {"Ceil", "Floor", "Round", "Sign", "RandomNormalLike", "RandomUniformLike",
                         ops::kStopGradient}) {
    gradients[op] = {.inputs = 0};
  }
}

}  // namespace onward::training
