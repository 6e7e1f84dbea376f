#include "training/steps.h"

#include "training/optimizer.h"

namespace onward::training {
namespace {

class TrainingStep {
 public:
  explicit TrainingStep(const Recipe& recipe)
      : recipe_(recipe),
        settings_(recipe.settings),
        step_(import_step(recipe)),
        graph_(step_.graph()),
        b_(step_.b),
        inputs_(add_loss(step_, recipe)),
        statistics_(start_training(step_, recipe)),
        parameters_(add_gradients(step_, recipe)) {
    const auto moments = graph_.outputs().end() - std::ssize(statistics_);
    moments_.assign(moments, graph_.outputs().end());
    graph_.set_outputs({graph_.outputs().begin(), moments});
  }

  void add_gradient_outputs() {
    for (Value* gradient : parameters_.gradients)
      graph_.add_output(b_(gradient) /
                        step_.control(&Controls::loss_scale).cast(gradient->dtype()));
  }

  /// Everything that writes a variable comes here, after all that can fail.
  void add_updates() {
    b_.name_nodes("update");
    Expr factor = step_.control(&Controls::gradient_factor);
    if (settings_.accumulation_steps > 1) {
      accumulate();
      factor = factor.like(1);
    }
    const Expr norm = sum_of_squares(b_, parameters_.gradients).then("Sqrt") * factor;
    graph_.add_output(norm);
    const Expr is_sound = is_finite(loss()).with("And", is_finite(norm));
    std::vector<Part> parts;
    for (size_t i = 0; i < parameters_.weights.size(); ++i) {
      const Weight& weight = parameters_.weights[i];
      parts.push_back({weight, step_.variables.at(weight.name), parameters_.gradients[i]});
    }
    const Values updated =
        add_optimizer(step_, settings_.optimizer, parts, clipped(factor, norm, settings_),
                      is_sound.with("And", step_.flag(&Controls::ends_step)));
    for (size_t i = 0; i < parts.size(); ++i) step_.update(parts[i].weight.name, updated[i]);
    update_statistics(is_sound);
  }

  Differentiated finish() && {
    return {compile(std::move(step_), recipe_.config, settings_.precision),
            std::move(parameters_.weights), std::move(inputs_)};
  }

 private:
  Expr loss() const { return b_(graph_.outputs()[0]); }

  /// In float32, a batch whose loss is not finite is an error, and must leave the sums alone.
  void accumulate() {
    for (size_t i = 0; i < parameters_.weights.size(); ++i) {
      const Weight& weight = parameters_.weights[i];
      Value*& gradient = parameters_.gradients[i];
      const Expr old =
          step_.add_variable(slot_name(kAccumulated, weight.name), weight.dtype(), weight.shape);
      const Expr sum = accumulated(step_, old, gradient);
      gradient = settings_.is_mixed() ? sum : b_.where(is_finite(loss()), sum, old);
      step_.update(old->name, gradient);
    }
  }

  void update_statistics(Expr is_sound) {
    for (size_t i = 0; i < statistics_.size(); ++i) {
      const std::string& name = statistics_[i];
      step_.update(name, b_.where(is_sound, moments_[i], step_.variables.at(name)));
    }
  }

  const Recipe& recipe_;
  const Settings& settings_;
  StepGraph step_;
  Graph& graph_;
  Builder& b_;
  std::vector<Port> inputs_;
  Strings statistics_;
  Parameters parameters_;
  /// Holds the new value of each statistic.
  Values moments_;
};

}  // namespace

Differentiated training_step(const Recipe& recipe) {
  TrainingStep step(recipe);
  step.add_updates();
  return std::move(step).finish();
}

Differentiated gradient_step(const Recipe& recipe) {
  TrainingStep step(recipe);
  step.add_gradient_outputs();
  return std::move(step).finish();
}

std::unique_ptr<Session> evaluation_step(const Recipe& recipe) {
  StepGraph step = import_step(recipe);
  add_loss(step, recipe);
  return compile(std::move(step), recipe.config, recipe.settings.precision);
}

std::unique_ptr<Session> prediction_step(const Recipe& recipe) {
  return compile(import_step(recipe, true), recipe.config, DType::kFloat32);
}

}  // namespace onward::training
