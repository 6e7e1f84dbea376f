// The sessions that a trainer runs in one process. They share one State.
#pragma once

#include "training/step_parts.h"

namespace onward::training {

struct Differentiated {
  std::unique_ptr<Session> session;
  /// Holds the weights that train and that the loss depends on.
  std::vector<Weight> parameters;
  /// These are the inputs of the model and the loss, whether or not a step needs them.
  std::vector<Port> inputs;
};

/// Gives the loss, the extra outputs and the gradients' norm. Unless the loss and the norm are both
/// finite, no weight changes.
Differentiated training_step(const Recipe& recipe);
/// Gives the loss, the extra outputs and each parameter's gradient.
Differentiated gradient_step(const Recipe& recipe);
/// Gives the loss and the extra outputs.
std::unique_ptr<Session> evaluation_step(const Recipe& recipe);
/// Gives the model's outputs, as an exported file would: never in mixed precision.
std::unique_ptr<Session> prediction_step(const Recipe& recipe);

}  // namespace onward::training
