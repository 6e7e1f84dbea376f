// The sessions that a trainer runs. They share one State.
#pragma once

#include "training/trainable_model.h"

namespace onward::training {

/// All that decides them.
struct Recipe {
  const TrainableModel& model;
  const Settings& settings;
  /// The user's own loss, if there is one.
  const Model* loss;
  const SessionConfig& config;
};

/// The feed that steers a training step, as float64.
constexpr std::string_view kControlFeed = "onward/control";
enum Control : uint8_t {
  kLossScale,
  kStartsStep,  ///< 1 on the first batch of an accumulation, and otherwise 0.
  kEndsStep,
  kControls,
};

struct Differentiated {
  std::unique_ptr<Session> session;
  /// The weights that train and that the loss depends on.
  std::vector<Weight> parameters;
  /// Those of the model and the loss, whether or not a step needs them.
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
