#include "training/parallel/stage_steps.h"

#include "training/optimizer.h"
#include "training/parallel/rank_ops.h"

namespace onward::training {
namespace {

Value* or_zeros(Builder& b, Value* gradient, Value* x) {
  return gradient != nullptr ? gradient : b(x).like(0).with("Expand", b(x).dims());
}

/// Returns the positions of the values that have a gradient to return.
std::vector<size_t> varying_positions(const Values& crossing,
                                      const std::unordered_set<const Value*>& varying) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < crossing.size(); ++i) {
    const Value& x = *crossing[i];
    require(can_cross(x, varying.contains(&x)),
            "the value '{}', a {}, cannot go from one stage to the next; cut elsewhere", x.name,
            x.facts.type);
    if (varying.contains(&x) && is_float(x.dtype())) positions.push_back(i);
  }
  return positions;
}

/// A StageTrainer builds one graph of both passes, and then parts them.
class StageTrainer {
 public:
  StageTrainer(const Stages& stages, const Layout& layout, int rank, const Settings& settings)
      : step_(stages.stage(rank % stages.count())), graph_(step_.graph()) {
    const int stage = rank % stages.count();
    Values parameters;
    for (const Weight& weight : layout.parameters())
      parameters.push_back(stages.whole().variables.at(weight.name));
    const auto varying = dependents(stages.whole().graph(), parameters);

    Values ys;
    Values dys;
    if (stage + 1 == stages.count()) {
      ys = {graph_.outputs()[0]};
      dys = {loss_seed(step_)};
    } else {
      for (const size_t i : varying_positions(stages.crossing(stage + 1), varying)) {
        const Facts& y = ys.emplace_back(graph_.outputs()[i])->facts;
        dys.push_back(add_like(step_, given_name(kReturned, dys.size()), {y.type, y.shape}));
      }
    }
    Values xs;
    for (const size_t i : varying_positions(stages.crossing(stage), varying))
      xs.push_back(graph_.inputs()[i]);
    const size_t received = xs.size();
    std::vector<size_t> held;
    for (size_t i = 0; i < layout.parameters().size(); ++i) {
      const Weight& weight = layout.parameters()[i];
      if (!layout.holds(rank, weight)) continue;
      held.push_back(i);
      if (!step_.variables.contains(weight.name))
        step_.add_variable(weight.name, weight.dtype(), weight.shape);
      xs.push_back(step_.variables.at(weight.name));
    }

    const BackwardPass pass = add_backward(step_, settings, ys, dys, xs);
    for (const Node& node : graph_.nodes()) {
      forward_.insert(&node);
      if (&node == pass.border) break;
    }
    for (size_t i = 0; i < xs.size(); ++i) {
      Value* gradient = or_zeros(step_.b, pass.gradients[i], xs[i]);
      if (i < received) {
        returned_.push_back(gradient);
      } else {
        store(gradient, held[i - received], layout, settings);
      }
    }
  }

  StepGraph both() && {
    for (Value* gradient : returned_) graph_.add_output(gradient);
    return std::move(step_);
  }

  std::pair<StepGraph, StepGraph> apart() const {
    std::array<NodeSet, 2> effects;
    for (const Node& node : graph_.nodes()) {
      if (node.has_effect()) effects[forward_.contains(&node) ? 0 : 1].insert(&node);
    }
    // A view would be kept twice, and a product reads its operands transposed for nothing.
    const NodeSet placed = placed_nodes(step_);
    const auto is_kept = [&](const Value& x) {
      const Node* node = x.producer();
      return forward_.contains(node) && placed.contains(node) && !node->op().is(kView) &&
             !node->is("Transpose");
    };
    std::unordered_set<const Value*> read(returned_.begin(), returned_.end());
    for (const Node* node : nodes_needed(returned_, effects[1], is_kept))
      read.insert(node->inputs().begin(), node->inputs().end());
    Values kept;
    for (const Node& node : graph_.nodes()) {
      std::ranges::copy_if(node.outputs(), std::back_inserter(kept),
                           [&](const Value* y) { return read.contains(y) && is_kept(*y); });
    }
    Values outputs = graph_.outputs();
    outputs.insert(outputs.end(), kept.begin(), kept.end());
    return {excerpt(step_, outputs, effects[0]),
            excerpt(step_, returned_, effects[1], kept, kKept)};
  }

 private:
  /// Right after the gradient is made, so that it need not wait in memory.
  void store(Value* gradient, size_t parameter, const Layout& layout, const Settings& settings) {
    const Weight& weight = layout.parameters()[parameter];
    Node* made = gradient->producer();
    const Builder last = step_.b;
    if (made != nullptr && !forward_.contains(made)) step_.b = Builder(graph_, graph_.next(*made));
    step_.b.name_nodes("bucket");
    if (accumulates(settings)) {
      gradient = accumulated(
          step_, step_.add_feed(given_name(kSum, parameter), weight.dtype(), weight.shape),
          gradient);
    }
    hand_over(step_.b(gradient), parameter);
    step_.b = last;
  }

  StepGraph step_;
  Graph& graph_;
  NodeSet forward_;
  Values returned_;
};

}  // namespace

bool accumulates(const Settings& settings) {
  return settings.accumulation_steps > 1 || settings.parallel.value().micro_batches > 1;
}

StageSteps training_steps(const Stages& stages, const Layout& layout, int rank,
                          const Settings& settings, const SessionConfig& config) {
  const int stage = rank % stages.count();
  StageSteps steps = {.sent = stages.crossing(stage + 1).size(),
                      .moments = stages.moments_of(stage),
                      .trains = true};
  StageTrainer trainer(stages, layout, rank, settings);
  if (stage + 1 == stages.count()) {
    steps.forward = compile(std::move(trainer).both(), config, settings.precision);
  } else {
    auto [forward, backward] = trainer.apart();
    steps.forward = compile(std::move(forward), config, settings.precision);
    steps.backward = compile(std::move(backward), config, settings.precision);
  }
  return steps;
}

StageSteps forward_steps(const Stages& stages, int rank, const SessionConfig& config,
                         DType precision) {
  const int stage = rank % stages.count();
  return {.forward = compile(stages.stage(stage), config, precision),
          .sent = stages.crossing(stage + 1).size()};
}

}  // namespace onward::training
