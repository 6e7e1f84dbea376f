// What the steps of one process and those of a pipeline's stage are both built from.
#pragma once

#include "training/passes.h"
#include "training/step_graph.h"
#include "training/trainable_model.h"

namespace onward::training {

/// All that decides a trainer's sessions.
struct Recipe {
  const TrainableModel& model;
  const Settings& settings;
  /// The user's own loss, if there is one.
  const Model* loss;
  const SessionConfig& config;
};

/// The model for evaluation, with its weights as variables.
StepGraph import_step(const Recipe& recipe);

/// Makes the loss and the extra outputs the graph's outputs. Returns what a batch may hold.
std::vector<Port> add_loss(StepGraph& step, const Recipe& recipe);

/// The portable passes.
void optimize(StepGraph& step, const Recipe& recipe);

/// Switches to training, and optimizes. The result is that of `switch_to_training`.
Strings start_training(StepGraph& step, const Recipe& recipe);

/// What the loss, which is output 0, is differentiated from: the loss scale.
Value* loss_seed(StepGraph& step);

struct BackwardPass {
  /// As `differentiate` gives them.
  Values gradients;
  /// The nodes after this one are the backward pass.
  const Node* border;
};
BackwardPass add_backward(StepGraph& step, const Settings& settings, const Values& ys,
                          const Values& dys, const Values& xs);

struct Parameters {
  /// Those that train, and that the loss depends on.
  std::vector<Weight> weights;
  Values gradients;
};
/// Differentiates the loss of a whole model. Throws if there is no parameter.
Parameters add_gradients(StepGraph& step, const Recipe& recipe);

/// With the operands of products rounded to `precision`.
std::unique_ptr<Session> compile(StepGraph step, SessionConfig config, DType precision);

}  // namespace onward::training
