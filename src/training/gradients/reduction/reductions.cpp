#include "ops/geometry.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

/// Puts the reduced axes back into something shaped like the result, so that it broadcasts to x.
Expr with_axes(const Backward& g, Expr reduced) {
  if (g.node.flag("keepdims") || g.node.input(1) == nullptr) return reduced;
  if (const auto axes = ops::reduced_axes(g.node)) return reduced.unsqueeze(*axes);
  return reduced.with("Unsqueeze", g.x(1));
}

/// Reduces over the node's axes, and keeps them.
Expr reduce(const Backward& g, std::string_view op, Expr x) {
  return g.b.op(op, {x, g.node.input(1)},
                {{"noop_with_empty_axes", g.node.flag("noop_with_empty_axes")}});
}

void sum(const Backward& g) {
  Expr dy = with_axes(g, g.dy());
  if (g.node.is("ReduceMean")) {
    const auto size = [&](Value* value) {
      return g.shape_of(value).then("ReduceProd", {{"keepdims", 0}});
    };
    const Expr count = size(g.x()) / size(g.y()).with("Max", g.b.integer(1));
    dy = (ops::widened(dy) / count.cast(ops::widened(dy)->dtype())).cast(dy->dtype());
  }
  g.give(0, dy.with("Expand", g.shape_of(g.x())));
}

/// Equal elements share.
void reduce_extreme(const Backward& g) {
  const Expr hits = matches(g.x(), with_axes(g, g.y()));
  g.give(0, hits * (with_axes(g, g.dy()) / reduce(g, "ReduceSum", hits)));
}

void reduce_product(const Backward& g) {
  const Factors x(g.x());
  g.give(0, with_axes(g, g.dy()) *
                x.others(reduce(g, "ReduceProd", x.rest), reduce(g, "ReduceSum", x.zeros)));
}

/// Returns the sum of what each element of x went into.
Expr sum_backwards(const Backward& g, Expr terms) {
  return g.b.op("CumSum", {terms, g.x(1)},
                {{"exclusive", g.node.flag("exclusive")}, {"reverse", !g.node.flag("reverse")}});
}

void cumulative_product(const Backward& g) {
  const Factors x(g.x());
  const auto running = [&](const char* op, Expr terms) {
    return g.b.op(op, {terms, g.x(1)}, g.node.attributes());
  };
  const Expr past_one_zero =
      matches(running("CumSum", x.zeros), x.zeros.like(1)) * running("CumProd", x.rest);
  g.give(0, x.zeros * sum_backwards(g, g.dy() * past_one_zero) +
                sum_backwards(g, g.dy() * g.y()) / x.rest);
}

/// In logarithms, so each sign has a sum of its own.
void log_cumulative_sum_exp(const Backward& g) {
  Builder& b = g.b;
  const auto reversed = [&](Expr x) {
    return b.op("Slice", {x, b.ints({-1}), b.ints({INT64_MIN}), b.ints({g.node.integer("axis")}),
                          b.ints({-1})});
  };
  const auto positive_part = [&](Expr dy) {
    const Expr terms = dy.then("Relu").then("Log") - g.y();
    return (reversed(reversed(terms).then("LogCumSumExp", g.node.attributes())) + g.x())
        .then("Exp");
  };
  g.give(0, positive_part(g.dy()) - positive_part(g.dy().then("Neg")));
}

}  // namespace

void add_reduction_gradients(Gradients& gradients) {
  using G = const Backward&;
  gradients["ReduceSum"] = gradients["ReduceMean"] = {sum};
  gradients["ReduceMax"] = gradients["ReduceMin"] = {reduce_extreme};
  gradients["ReduceProd"] = {reduce_product};
  gradients["ReduceL2"] = {[](G g) {
    const Expr is_positive = g.y().with("Greater", g.y().like(0));
    g.give(0, g.x() * with_axes(g, only_where(is_positive, g.dy() / g.y())));
  }};
  gradients["ReduceLogSumExp"] = {
      [](G g) { g.give(0, with_axes(g, g.dy()) * (g.x() - with_axes(g, g.y())).then("Exp")); }};
  gradients["CumSum"] = {[](G g) { g.give(0, sum_backwards(g, g.dy())); }};
  gradients["CumProd"] = {cumulative_product};
  gradients["LogCumSumExp"] = {log_cumulative_sum_exp};
}

}  // namespace onward::training
