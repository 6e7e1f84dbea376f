// What the steps of one process and those of a pipeline's stage are both built from.
#pragma once

#include "training/passes.h"
#include "training/step_graph.h"
#include "training/trainable_model.h"

namespace onward::training {

/// A Recipe is all that decides a trainer's sessions.
struct Recipe {
  const TrainableModel& model;
  const Settings& settings;
  /// This is the user's own loss, if there is one.
  const Model* loss;
  const SessionConfig& config;
};

/// Returns the model for evaluation, with its weights as variables.
StepGraph import_step(const Recipe& recipe, bool as_exported = false);

/// Makes the loss and the extra outputs the graph's outputs. Returns what a batch may hold.
std::vector<Port> add_loss(StepGraph& step, const Recipe& recipe);

/// Runs the portable passes.
void optimize(StepGraph& step, const Recipe& recipe);

/// Switches to training, and optimizes. The result is that of `switch_to_training`.
Strings start_training(StepGraph& step, const Recipe& recipe);

/// Returns the gradient from which the loss, which is output 0, is differentiated. That is the loss
/// scale.
Value* loss_seed(StepGraph& step);

struct BackwardPass {
  /// They are as `differentiate` gives them.
  Values gradients;
  /// The nodes after this one are the backward pass.
  const Node* border;
};
BackwardPass add_backward(StepGraph& step, const Settings& settings, const Values& ys,
                          const Values& dys, const Values& xs);

struct Parameters {
  /// These weights train, and the loss depends on them.
  std::vector<Weight> weights;
  Values gradients;
};
/// Differentiates the loss of a whole model. Throws if there is no parameter.
Parameters add_gradients(StepGraph& step, const Recipe& recipe);

/// Compiles the step, with the operands of products rounded to `precision`.
std::unique_ptr<Session> compile(StepGraph step, SessionConfig config, DType precision);

}  // namespace onward::training
