#include "ops/backward.h"
#include "ops/formulas.h"
#include "ops/training.h"
#include "passes/passes.h"
#include "training/passes.h"

namespace onward::training {
namespace {

Replacement live_dropout(Builder& b, const Node& node) {
  if (node.input(2) != nullptr) return {};
  const Expr x = b(node.input(0));
  const std::optional<double> ratio = node.input(1) != nullptr ? node.input(1)->scalar() : 0.5;
  if (ratio == 0.0) return decompose(b, node);
  if (!ratio || !(*ratio > 0 && static_cast<float>(*ratio) < 1)) {
    return b.copy(node, {x, node.input(1), b.scalar(DType::kBool, 1)}).outputs();
  }
  const Expr key = b.op(ops::kRandomKey, {});
  const auto dropped = [&](Expr y) {
    return b.op(ops::kKeyedDropout, {y, key}, {{"ratio", *ratio}});
  };
  return Values{dropped(x),
                dropped(ops::filled(b, DType::kFloat32, 1, {x.dims()})).cast(DType::kBool)};
}

/// The input that it is, or is a narrower copy of.
const std::string& master_name(const Value& value) {
  const Node* cast = value.produced_by("Cast");
  return cast != nullptr ? cast->input(0)->name : value.name;
}

}  // namespace

std::vector<Observation> switch_to_training(Graph& graph, const std::set<std::string>& statistics,
                                            bool unbiased, const Evaluator& evaluate) {
  std::vector<Observation> observations;
  const auto live_batch_norm = [&](Builder& b, const Node& node) -> Replacement {
    const Observation names = {master_name(*node.input(3)), master_name(*node.input(4)),
                               node.real("momentum")};
    if (node.flag("training_mode") || !statistics.contains(names.mean) ||
        !statistics.contains(names.variance))
      return {};
    const Expr x = ops::widened(b(node.input(0)));
    Values inputs = {x};
    for (size_t i = 1; i < 5; ++i) inputs.push_back(b(node.input(i)).cast(x->dtype()));
    const Values moments = b.node(ops::kChannelMoments, {x}, {}, 2);
    const Expr count = (x.dim(0) * x.dims(2).then("ReduceProd")).cast(x->dtype());
    graph.add_output(moments[0]);
    graph.add_output(unbiased ? b(moments[1]) * (count / (count - 1).with("Max", count.like(1)))
                              : moments[1]);
    observations.push_back(names);
    return b
        .op("BatchNormalization", inputs, {{"epsilon", node.real("epsilon")}, {"training_mode", 1}})
        .cast(node.output()->dtype());
  };
  Rules rules = folding_rules(evaluate);
  rules.push_back({"live_dropout", {"Dropout"}, live_dropout});
  rules.push_back({"live_batch_norm", {"BatchNormalization"}, live_batch_norm});
  graph.erase_dead_nodes();
  rewrite(graph, rules, {});
  return observations;
}

}  // namespace onward::training
