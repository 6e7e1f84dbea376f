// The update of the weights, as nodes.
#pragma once

#include "training/step_graph.h"
#include "training/weights.h"

namespace onward::training {

/// The variable that holds one of the optimizer's tensors for a weight.
std::string slot_name(std::string_view slot, std::string_view weight);

/// The slot in which gradients add up until their step.
constexpr std::string_view kAccumulated = "accumulated";

/// Those that it keeps for a weight from step to step.
Strings slots_of(const OptimizerSettings& optimizer, const Weight& weight);

/// The name of the feed that `optimizer_feed` makes.
constexpr std::string_view kOptimizerFeed = "onward/optimizer";

/// Each group's numbers for the update that follows `steps` others.
Tensor optimizer_feed(const Settings& settings, int64_t steps);

class Optimizer {
 public:
  /// Each gradient is multiplied by `factor`. Nothing changes unless `applies`.
  Optimizer(StepGraph& step, const OptimizerSettings& settings, Expr factor, Expr applies);

  void add_update(const Weight& weight, Expr w, Expr gradient);

 private:
  StepGraph& step_;
  const OptimizerSettings& settings_;
  Expr feed_;
  Expr factor_;
  Expr applies_;
};

}  // namespace onward::training
