// Recognising activation functions.

#include <numbers>

#include "graph/pattern.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

const Pattern& x() {
  static const Pattern any_float = Pattern::any().where(is_fusable_float);
  return any_float;
}

/// Returns a rule that replaces `sought`, a function of x, by one node.
Rule recognise(std::string_view name, const Pattern& sought, std::string_view op,
               const Attributes& attributes = {}) {
  return {name, {"Mul", "Div"}, [=](Builder& b, const Node& node) -> Replacement {
            const Match found = match(sought, node.output());
            return found ? b.op(op, {found[x()]}, attributes) : Replacement();
          }};
}

Pattern gelu() {
  return scaled_product(x(), call("Erf", {scaled(x(), 1 / std::numbers::sqrt2)}) + 1, 0.5);
}

Pattern tanh_gelu() {
  constexpr double kCubic = 0.044715;
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Pattern cube = one_of({x() * x() * x(), call("Pow", {x(), 3})});
  const Pattern inner =
      one_of({scaled(x() + one_of({cube * kCubic, x() * kCubic * x() * x()}), kRootTwoOverPi),
              scaled_product(x(), scaled_product(x(), x(), kCubic) + 1, kRootTwoOverPi)});
  return scaled_product(x(), call("Tanh", {inner}) + 1, 0.5);
}

Pattern hard_swish() {
  const Pattern gate = call("HardSigmoid", {x()}).where([](const Value& value) {
    const Node& node = *value.producer();
    return std::abs(node.real("alpha") - 1.0F / 6) < 1e-6F && node.real("beta") == 0.5F;
  });
  return one_of({x() * gate, scaled_product(x(), call("Clip", {x() + 3, 0, 6}), 1.0 / 6)});
}

/// Recognises x * sigmoid(alpha * x).
Replacement find_swish(Builder& b, const Node& node) {
  static const Pattern alpha = Pattern::scalar();
  static const Pattern sought = x() * call("Sigmoid", {one_of({x(), x() * alpha})});
  const Match found = match(sought, node.output());
  if (!found) return {};
  return b.op("Swish", {found[x()]}, {{"alpha", found[alpha] ? *found[alpha]->scalar() : 1.0}});
}

}  // namespace

void approximate_gelus(Graph& graph) {
  const Rules rules = {
      {"approximate_gelu", {"Gelu"}, [](Builder& b, const Node& node) -> Replacement {
         if (node.string("approximate") != "none") return {};
         return b.op("Gelu", node.inputs(), {{"approximate", "tanh"}});
       }}};
  graph.for_each_graph([&](Graph& each) { rewrite(each, rules, {}); });
}

Rules activation_rules() {
  return {
      recognise("find_gelu", gelu(), "Gelu"),
      recognise("find_tanh_gelu", tanh_gelu(), "Gelu", {{"approximate", "tanh"}}),
      recognise("find_hard_swish", hard_swish(), "HardSwish"),
      {"find_swish", {"Mul"}, find_swish},
  };
}

}  // namespace onward
