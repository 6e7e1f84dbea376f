// The update of the weights, as nodes.
#pragma once

#include "training/step_graph.h"
#include "training/weights.h"

namespace onward::training {

/// Returns the variable that holds one of the optimizer's tensors for a weight.
std::string slot_name(std::string_view slot, std::string_view weight);

/// This is the slot in which gradients add up until their step.
constexpr std::string_view kAccumulated = "accumulated";

/// Returns the slots that the optimizer keeps for a weight from step to step.
Strings slots_of(const OptimizerSettings& optimizer, const Weight& weight);

/// Returns each group's numbers for the update that follows `steps` others.
Feed optimizer_feed(const Settings& settings, double default_rate, int64_t steps);

Expr is_finite(Expr x);
/// Returns the sum of a step's gradients so far, from the last such sum.
Expr accumulated(StepGraph& step, Value* old, Value* gradient);
/// Returns the sum of the squares of all their elements, as a float64 scalar.
Expr sum_of_squares(Builder& b, const Values& tensors);
/// Returns `factor`, or less if that would give the gradients a norm above the limit.
Expr clipped(Expr factor, Expr norm, const Settings& settings);

/// A Part is a weight, or some of its elements.
struct Part {
  const Weight& weight;
  Value* values;
  Value* gradient;
};

/// Turns a scalar for each part into its sum over all the parts of that weight.
using OverParts = std::function<Values(const Values&)>;

/// Returns each part's new values. The slots become variables, of the part's shape. Each gradient
/// is multiplied by `factor`. Nothing changes unless `applies`. Without `total`, parts are whole.
Values add_optimizer(StepGraph& step, const OptimizerSettings& settings,
                     const std::vector<Part>& parts, Expr factor, Expr applies,
                     const OverParts& total = {});

}  // namespace onward::training
