// Activation functions. All are composites, so a provider writes kernels only for those it cares
// about.

#include "ops/elementwise/activations.h"

#include <numbers>

#include "ops/families.h"

namespace onward::ops {
namespace {

Expr at_least(Expr x, double bound) { return x.with("Max", x.like(bound)); }
Expr at_most(Expr x, double bound) { return x.with("Min", x.like(bound)); }

Expr where_negative(Expr x, Expr negative) {
  return x.builder().where(x.with("Less", x.like(0)), negative, x);
}

/// Returns log(1 + exp(x)), without overflow.
Expr softplus(Expr x) {
  return at_least(x, 0) + x.then("Abs").then("Neg").then("Exp").then("Log1p");
}

/// Below zero the sum cancels, which would leave a float16 no digit.
Expr gelu(Expr input, const Node& node) {
  const Expr x = widened(input);
  const Expr odd =
      node.choice("approximate", {"none", "tanh"}) == 0
          ? (x / std::numbers::sqrt2).then("Erf")
          : ((x + x * x * x * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi))
                .then("Tanh");
  return (x * 0.5 * (odd + 1)).cast(input->dtype());
}

Expr shrink(Expr x, const Node& node) {
  const Expr wide = is_float(x->dtype()) ? x : x.cast(DType::kFloat64);
  const double limit = node.real("lambd");
  const double bias = node.real("bias");
  Builder& b = x.builder();
  const Expr upper = b.where(wide.with("Greater", wide.like(limit)), wide - bias, wide.like(0));
  return b.where(wide.with("Less", wide.like(-limit)), wide + bias, upper).cast(x->dtype());
}

void define_clip(OpRegistry& ops) {
  ops.add({.name = "Clip",
           .since = 11,
           .signature = "T:number, T?, T? -> T",
           .shapes =
               [](Inference& c) {
                 for (size_t i = 1; i < c.input_count(); ++i) {
                   require(!c.has(i) || !differ(product(c.shape(i)), 1),
                           "expected each bound to be one number");
                 }
                 same_shape(c);
               },
           .decompose = [](Builder& b, const Node& node) -> Values {
             Expr x = b(node.input(0));
             if (node.input(1)) x = x.with("Max", b(node.input(1)).reshape({}));
             if (node.input(2)) x = x.with("Min", b(node.input(2)).reshape({}));
             return {x};
           }});
}

Values gelu_slope(Builder& b, const Node& node) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Expr x = b(node.input(0));
  const Expr square = x * x;
  if (node.choice("approximate", {"none", "tanh"}) == 0) {
    return {((x / sqrt2).then("Erf") + 1) * 0.5 +
            x * (square * -0.5).then("Exp") * (inv_sqrtpi / sqrt2)};
  }
  const Expr t = (x * (square * 0.044715 + 1) * (sqrt2 * inv_sqrtpi)).then("Tanh");
  const Expr inner_slope = (square * (3 * 0.044715) + 1) * (sqrt2 * inv_sqrtpi);
  return {(t + 1 + x * (1 - t * t) * inner_slope) * 0.5};
}

}  // namespace

Attributes without_activation(const Node& node) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& a) { return a.name.starts_with("activation"); });
  return attributes;
}

// FusedConv lists the activation's attributes in order, and FusedGemm names each.
Expr activate(Expr x, const Node& node) {
  if (!node.has("activation")) return x;
  const Floats& parameters = node.floats("activation_params");
  const std::string& name = node.string("activation");
  node.choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish",
                             "Clip", "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"});
  if (name == "Clip") {
    require(parameters.size() >= 2, "Clip needs two 'activation_params'");
    return x.builder().op(name, {x, x.like(parameters[0]), x.like(parameters[1])});
  }
  Attributes attributes = x.builder().graph().ops()->get(name).attributes;
  for (size_t i = 0; i < attributes.size(); ++i) {
    const std::string named = "activation_" + attributes[i].name;
    if (node.has(named)) attributes[i].content = node.real(named);
    if (i < parameters.size()) attributes[i].content = parameters[i];
  }
  return x.then(name, std::move(attributes));
}

void define_activations(OpRegistry& ops) {
  const auto add = [&](const char* name, int since, Attributes attributes,
                       Expr (*formula)(Expr, const Node&), const char* signature = "T:float -> T") {
    ops.add({.name = name,
             .since = since,
             .signature = signature,
             .attributes = std::move(attributes),
             .traits = kElementwise,
             .shapes = same_shape,
             .decompose = [formula](Builder& b, const Node& node) -> Values {
               return {formula(b(node.input(0)), node)};
             }});
  };
  add(
      "Relu", 6, {}, [](Expr x, const Node&) { return at_least(x, 0); }, "T:number -> T");
  add("Sigmoid", 6, {}, [](Expr x, const Node&) { return 1 / (x.then("Neg").then("Exp") + 1); });
  add("LeakyRelu", 6, {{"alpha", 0.01F}},
      [](Expr x, const Node& node) { return where_negative(x, x * node.real("alpha")); });
  add("ThresholdedRelu", 10, {{"alpha", 1.0F}}, [](Expr x, const Node& node) {
    return x.builder().where(x.with("Greater", x.like(node.real("alpha"))), x, x.like(0));
  });
  add("Elu", 6, {{"alpha", 1.0F}}, [](Expr x, const Node& node) {
    return where_negative(x, x.then("Expm1") * node.real("alpha"));
  });
  add("Celu", 12, {{"alpha", 1.0F}}, [](Expr x, const Node& node) {
    const double alpha = node.real("alpha");
    return at_least(x, 0) + at_most((x / alpha).then("Expm1") * alpha, 0);
  });
  add("Selu", 6, {{"alpha", 1.6732632F}, {"gamma", 1.050701F}}, [](Expr x, const Node& node) {
    return where_negative(x, x.then("Expm1") * node.real("alpha")) * node.real("gamma");
  });
  add("HardSigmoid", 6, {{"alpha", 0.2F}, {"beta", 0.5F}}, [](Expr x, const Node& node) {
    return at_most(at_least(x * node.real("alpha") + node.real("beta"), 0), 1);
  });
  add("HardSwish", 14, {},
      [](Expr x, const Node&) { return x * at_most(at_least(x / 6 + 0.5, 0), 1); });
  add("Swish", 24, {{"alpha", 1.0F}}, [](Expr x, const Node& node) {
    const double alpha = node.real("alpha");
    return x * (alpha == 1 ? x : x * alpha).then("Sigmoid");
  });
  add("Softplus", 1, {}, [](Expr x, const Node&) { return softplus(x); });
  add("Softsign", 1, {}, [](Expr x, const Node&) { return x / (x.then("Abs") + 1); });
  add("Mish", 18, {}, [](Expr x, const Node&) { return x * x.then("Softplus").then("Tanh"); });
  add("Gelu", 20, {{"approximate", "none"}}, gelu);
  add("Shrink", 9, {{"bias", 0.0F}, {"lambd", 0.5F}}, shrink, "T:number -> T");

  ops.add({.name = "PRelu",
           .since = 7,
           .signature = "T:number, T -> T",
           .traits = kElementwise,
           .shapes = broadcast_shapes,
           .decompose = [](Builder& b, const Node& node) -> Values {
             const Expr x = b(node.input(0));
             return {where_negative(x, x * b(node.input(1)))};
           }});
  define_clip(ops);
  ops.add({.name = kGeluSlope,
           .signature = "T:float -> T",
           .attributes = {{"approximate", "none"}},
           .traits = kElementwise,
           .shapes = same_shape,
           .decompose = gelu_slope});
}

}  // namespace onward::ops
