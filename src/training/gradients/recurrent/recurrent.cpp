// A recurrence is differentiated as a Loop of ordinary operators.

#include "ops/recurrent/recurrent.h"

#include "training/gradients/backward.h"

namespace onward::training {
namespace {

using ops::GateFunction;

Expr apply(const GateFunction& f, Expr x) {
  switch (f.kind) {
    case GateFunction::kSigmoid:
      return x.then("Sigmoid");
    case GateFunction::kTanh:
      return x.then("Tanh");
    case GateFunction::kRelu:
      return x.then("Relu");
    case GateFunction::kAffine:
      return x * f.alpha + f.beta;
    case GateFunction::kLeakyRelu:
      return x.then("LeakyRelu", {{"alpha", f.alpha}});
    case GateFunction::kThresholdedRelu:
      return x.then("ThresholdedRelu", {{"alpha", f.alpha}});
    case GateFunction::kScaledTanh:
      return (x * f.beta).then("Tanh") * f.alpha;
    case GateFunction::kHardSigmoid:
      return x.then("HardSigmoid", {{"alpha", f.alpha}, {"beta", f.beta}});
    case GateFunction::kElu:
      return x.then("Elu", {{"alpha", f.alpha}});
    case GateFunction::kSoftsign:
      return x.then("Softsign");
    case GateFunction::kSoftplus:
      break;
  }
  return x.then("Softplus");
}

/// A Cell is one direction's cell. Each step gives the new hidden and cell states.
struct Cell {
  const Node& node;
  const std::vector<GateFunction>& functions;
  Builder& b;
  Expr weights;  ///< Their shape is [gate * hidden, hidden].
  Value* candidate_bias;
  Value* peepholes;

  Expr gate(size_t function, Expr x) const {
    if (node.has("clip"))
      x = b.op("Clip", {x, x.like(-node.real("clip")), x.like(node.real("clip"))});
    return apply(functions[function], x);
  }

  std::vector<Expr> parts(Expr x, int64_t count, int64_t axis = -1) const {
    std::vector<Expr> result;
    for (Value* part : b.node("Split", {x}, {{"axis", axis}, {"num_outputs", count}}, count))
      result.push_back(b(part));
    return result;
  }

  static Expr times(Expr h, Expr rows) { return h.with("MatMul", rows.transpose({1, 0})); }

  Values lstm(Expr x, Expr h, Expr c) const {
    const auto sums = parts(x + times(h, weights), 4);
    const auto peeping = [&](size_t i, Expr cell) {
      return gate(0, peepholes != nullptr ? sums[i] + parts(b(peepholes), 3)[i] * cell : sums[i]);
    };
    const Expr input = peeping(0, c);
    const Expr next =
        (node.flag("input_forget") ? 1 - input : peeping(2, c)) * c + input * gate(1, sums[3]);
    return {peeping(1, next) * apply(functions[2], next), next};
  }

  Expr gru(Expr x, Expr h) const {
    const auto given = parts(x, 3);
    const auto recurrent = parts(times(h, weights), 3);
    const Expr update = gate(0, given[0] + recurrent[0]);
    const Expr reset = gate(0, given[1] + recurrent[1]);
    const Expr memory = !node.flag("linear_before_reset")
                            ? times(reset * h, parts(weights, 3, 0)[2])
                        : candidate_bias != nullptr ? reset * (recurrent[2] + b(candidate_bias))
                                                    : reset * recurrent[2];
    return (1 - update) * gate(1, given[2] + memory) + update * h;
  }

  Values step(Expr x, Expr h, Expr c) const {
    if (node.integer("gates") == ops::kLstm) return lstm(x, h, c);
    return {node.integer("gates") == ops::kGru ? gru(x, h) : gate(0, x + times(h, weights)), c};
  }
};

/// Returns the node's three outputs, for one direction.
Values run_direction(Builder& b, const Node& node, int64_t direction, Expr projection) {
  const auto own = [&](size_t i, int64_t rank) -> Value* {
    if (node.input(i) == nullptr) return nullptr;
    return ops::gather(ops::with_rank(b(node.input(i)), rank), b.integer(direction));
  };
  const bool is_reversed = direction == 1 || node.string("direction") == "reverse";
  const auto functions =
      ops::gate_functions(node, static_cast<ops::Cell>(node.integer("gates")))[direction];
  const Expr weights = b(own(ops::kRecurrentWeights, 3));
  const Expr shape = b.concat({projection.dim(1), weights.dim(1)});
  Values states;
  for (const size_t i : {ops::kInitialHidden, ops::kInitialCell}) {
    states.push_back(node.input(i) != nullptr ? own(i, 3)
                                              : ops::filled(b, weights->dtype(), 0, {shape}));
  }
  const auto body = [&](Builder& inner, Expr trip, const Values& carried, const Values& outer) {
    const Cell cell = {node, functions, inner, inner(outer[1]), outer[2], outer[3]};
    const Expr time = is_reversed ? inner(outer[0]).dim(0).reshape({}) - 1 - trip : trip;
    const Expr x = ops::gather(inner(outer[0]), time);
    const auto state = [&](size_t i) {
      return inner(carried[i]).reshape_to(inner.concat({x.dim(0), cell.weights.dim(1)}));
    };
    const Values next = cell.step(x, state(0), state(1));
    if (outer[4] == nullptr) return Values{next[0], next[1], next[0]};
    const Expr is_live = time.with("Less", inner(outer[4]).cast(DType::kInt64)).unsqueeze({1});
    return Values{inner.where(is_live, next[0], state(0)), inner.where(is_live, next[1], state(1)),
                  only_where(is_live, inner(next[0]))};
  };
  const Expr steps = projection.dim(0);
  const Values results =
      ops::build_loop(b, steps, states,
                      {projection, weights, own(ops::kCandidateBias, 2), own(ops::kPeepholes, 2),
                       node.input(ops::kSequenceLengths)},
                      body);
  Expr y = b(results[2]).reshape_to(b.concat({steps, shape}));
  if (is_reversed) y = ops::gather(y, steps - 1 - ops::positions(steps));
  return {y.reshape_to(b.concat({steps, b.ints({1}), shape})),
          b(results[0]).reshape_to(shape).unsqueeze({0}),
          b(results[1]).reshape_to(shape).unsqueeze({0})};
}

Values as_loops(Builder& b, const Node& node) {
  const int64_t directions = ops::direction_count(node);
  const Values projections = b.node("Split", {ops::with_rank(b(node.input(0)), 3)},
                                    {{"axis", 2}, {"num_outputs", directions}}, directions);
  Values results = run_direction(b, node, 0, b(projections[0]));
  if (directions == 1) return results;
  const Values backwards = run_direction(b, node, 1, b(projections[1]));
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = b.concat({results[i], backwards[i]}, i == 0 ? 1 : 0);
  return results;
}

}  // namespace

void add_recurrent_gradients(Gradients& gradients) {
  gradients[ops::kRecurrence] = {.expand = as_loops};
}

}  // namespace onward::training
