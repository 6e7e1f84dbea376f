// Rules that give arithmetic one spelling, so that later patterns need to know only that one.

#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

Replacement neutral_operand(Builder&, const Node& node) {
  const double neutral = node.is("Add") || node.is("Sub") ? 0 : 1;
  for (const int i : {1, 0}) {
    Value* x = node.input(1 - i);
    if (is_filled_with(*node.input(i), neutral) && broadcasts_into(*node.input(i), *x)) return x;
    if (!node.op().is(kCommutative)) break;
  }
  return {};
}

Replacement small_power(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const std::optional<double> exponent = node.input(1)->scalar();
  if (!broadcasts_into(*node.input(1), *node.input(0))) return {};
  if (exponent == 2.0) return x * x;
  // In a narrow type the second rounding would show.
  if (exponent == 3.0 && is_native_number(x->dtype())) return x * x * x;
  return {};
}

}  // namespace

Rules algebra_rules() {
  return {
      {"neutral_operand", {"Add", "Sub", "Mul", "Div", "Pow"}, neutral_operand},
      {"small_power", {"Pow"}, small_power},
      // Nothing gains from keeping these whole.
      {"thin_composite",
       {"Identity", "CastLike", "Dropout", "Sum", "Mean", "Max", "Min"},
       decompose},
  };
}

}  // namespace onward
