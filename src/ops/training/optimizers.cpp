// Updates of weights: Onward's own, and those of ai.onnx.preview.training.

#include "ops/families.h"
#include "ops/training/training.h"

namespace onward::ops {
namespace {

void adam_update_shapes(Inference& c) {
  for (const size_t i : {1, 2, 3}) c.require_shape(i, c.shape(0), "the gradient and the moments");
  c.require_shape(4, {int64_t{kAdamSettings}}, "the settings");
  for (const size_t i : {5, 6}) c.require_rank(i, 0, "the factor and the condition");
  for (const size_t i : {0, 1, 2}) c.set_shape(c.shape(0), i);
}

Values adam_update(Builder& b, const Node& node) {
  const auto input = [&](size_t i) { return b(node.input(i)); };
  const auto setting = [&](AdamSetting i) { return gather(input(4), b.integer(i)); };
  const Expr g = input(1) * input(5) + input(0) * setting(kCoupledDecay);
  const Expr m = input(2) * setting(kAlpha) + g * setting(kAlphaRest);
  const Expr v = input(3) * setting(kBeta) + g * g * setting(kBetaRest);
  const Expr w = input(0) * setting(kKept) -
                 setting(kStep) * m / (v.then("Sqrt") * setting(kRootFactor) + setting(kEpsilon));
  return {b.where(input(6), w, input(0)), b.where(input(6), m, input(2)),
          b.where(input(6), v, input(3))};
}

/// An Update is one of the tensors that a standard optimizer updates.
struct Update {
  const Node& node;
  Expr rate;
  Expr count;  ///< This many updates came before.
  Expr x;
  Expr gradient;  ///< The gradient has 'norm_coefficient' applied.
  std::vector<Expr> state;

  Expr unless_first(Expr later, Expr first) const {
    return x.builder().where(count.with("Greater", x.like(0)), later, first);
  }
};

Values adagrad(const Update& u) {
  const Expr h = u.state[0] + u.gradient * u.gradient;
  const Expr rate = u.rate / (1 + u.count * u.node.real("decay_factor"));
  return {u.x - rate * u.gradient / (h.then("Sqrt") + u.node.real("epsilon")), h};
}

Values adam(const Update& u) {
  const double alpha = u.node.real("alpha");
  const double beta = u.node.real("beta");
  const Expr v = u.state[0] * alpha + u.gradient * (1 - alpha);
  const Expr h = u.state[1] * beta + u.gradient * u.gradient * (1 - beta);
  const auto correction = [&](double base) { return 1 - u.x.like(base).with("Pow", u.count); };
  const Expr rate =
      u.unless_first(u.rate * correction(beta).then("Sqrt") / correction(alpha), u.rate);
  const Expr x = u.x - rate * v / (h.then("Sqrt") + u.node.real("epsilon"));
  return {x * (1.0 - u.node.real("norm_coefficient_post")), v, h};
}

Values momentum(const Update& u) {
  const double alpha = u.node.real("alpha");
  const Expr beta = u.unless_first(u.x.like(u.node.real("beta")), u.x.like(1));
  const Expr v = u.state[0] * alpha + u.gradient * beta;
  const bool looks_ahead = u.node.choice("mode", {"standard", "nesterov"}) == 1;
  return {u.x - u.rate * (looks_ahead ? u.gradient + v * alpha : v), v};
}

/// The inputs are the rate, the count, the tensors, their gradients, and each of `states` lists.
void add_optimizer(OpRegistry& ops, const char* name, size_t states, Attributes attributes,
                   Values (*rule)(const Update&)) {
  add_macro(ops, name, "float, int64, float... -> *...", std::move(attributes),
            [states, rule](Builder& b, const Node& node) {
              const size_t count = (node.inputs().size() - 2) / (2 + states);
              require(2 + count * (2 + states) == node.inputs().size() &&
                          node.outputs().size() <= count * (1 + states),
                      "expected a rate, a count, and {} inputs and {} outputs for each tensor",
                      2 + states, 1 + states);
              Values results(count * (1 + states));
              for (size_t i = 0; i < count; ++i) {
                const auto part = [&](size_t list) { return b(node.input(2 + list * count + i)); };
                const auto scalar = [&](size_t k) {
                  return b(node.input(k)).reshape({}).cast(part(0)->dtype());
                };
                Update update = {node,
                                 scalar(0),
                                 scalar(1),
                                 part(0),
                                 part(1) + part(0) * node.real("norm_coefficient"),
                                 {}};
                for (size_t k = 0; k < states; ++k) update.state.push_back(part(2 + k));
                const Values updated = rule(update);
                for (size_t k = 0; k <= states; ++k) results[k * count + i] = updated[k];
              }
              return results;
            });
}

}  // namespace

void define_optimizers(OpRegistry& ops) {
  ops.add({.name = kAdamUpdate,
           .signature = "T:float, T, T, T, T, T, bool -> T, T, T",
           .shapes = adam_update_shapes,
           .decompose = adam_update});
  add_optimizer(ops, "ai.onnx.preview.training.Adagrad", 1,
                {{"decay_factor", 0.0F}, {"epsilon", 1e-6F}, {"norm_coefficient", 0.0F}}, adagrad);
  add_optimizer(ops, "ai.onnx.preview.training.Adam", 2,
                {{"alpha", 0.9F},
                 {"beta", 0.999F},
                 {"epsilon", 1e-6F},
                 {"norm_coefficient", 0.0F},
                 {"norm_coefficient_post", 0.0F}},
                adam);
  add_optimizer(ops, "ai.onnx.preview.training.Momentum", 1,
                {"alpha", "beta", "mode", "norm_coefficient"}, momentum);
}

}  // namespace onward::ops
