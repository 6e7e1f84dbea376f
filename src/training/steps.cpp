#include "training/steps.h"

#include "runtime/partition.h"
#include "training/gradients/differentiate.h"
#include "training/losses.h"
#include "training/optimizer.h"
#include "training/passes.h"

namespace onward::training {
namespace {

Expr is_finite(Expr x) { return x.then("Abs").with("Less", x.like(HUGE_VAL)); }

class StepBuilder {
 public:
  explicit StepBuilder(const Recipe& recipe)
      : recipe_(recipe),
        settings_(recipe.settings),
        step_(recipe.model.import()),
        graph_(*step_.model.graph),
        b_(step_.b) {
    const auto first = graph_.inputs().end() - std::ssize(recipe.model.weights());
    for (Value* weight : Values(first, graph_.inputs().end())) {
      step_.variables.insert(weight->name);
      weights_[weight->name] = weight;
    }
  }

  void add_loss() {
    Model& model = step_.model;
    Values outputs = {training::add_loss(b_, model, settings_.loss,
                                         settings_.head ? "" : settings_.output, recipe_.loss)};
    for (const std::string& name : settings_.extra_outputs)
      outputs.push_back(graph_.outputs()[choose_output(model.outputs, name)]);
    graph_.set_outputs(outputs);
    std::ranges::copy_if(model.inputs, std::back_inserter(result_.inputs),
                         [&](const Port& port) { return !weights_.contains(port.name); });
  }

  void add_backward() {
    const size_t results = graph_.outputs().size();
    std::set<std::string> statistics;
    Values trained;
    for (const Weight& weight : recipe_.model.weights()) {
      if (weight.role == Weight::Role::kStatistic) statistics.insert(weight.name);
      if (weight.role == Weight::Role::kTrained) trained.push_back(weights_.at(weight.name));
    }
    const Evaluator evaluate =
        make_evaluator(Environment(recipe_.config.providers, recipe_.config.threads), graph_.ops());
    observations_ =
        switch_to_training(graph_, statistics, recipe_.model.is_from_pytorch(), evaluate);
    run_portable_passes(graph_, recipe_.config);

    controls_ = step_.add_feed(std::string(kControlFeed), kControls);
    graph_.add_output(control(kLossScale).cast(loss()->dtype()));
    const Values gradients = differentiate(graph_, {loss()}, {graph_.outputs().back()}, trained,
                                           gradient_rules(settings_.gradients));
    auto gradient = gradients.begin();
    for (const Weight& weight : recipe_.model.weights()) {
      if (weight.role != Weight::Role::kTrained || *gradient++ == nullptr) continue;
      result_.parameters.push_back(weight);
      gradients_.push_back(*(gradient - 1));
    }
    require(!gradients_.empty(),
            "the loss depends on none of the {} weights that train; check 'trainable' and "
            "'frozen', and that the weights are float initializers",
            trained.size());
    const Values outputs = graph_.outputs();
    moments_.assign(outputs.begin() + static_cast<ptrdiff_t>(results), outputs.end() - 1);
    if (settings_.recomputes) recompute(*outputs.back()->producer());
    graph_.set_outputs({outputs.begin(), outputs.begin() + static_cast<ptrdiff_t>(results)});
  }

  void add_gradient_outputs() {
    for (Value* gradient : gradients_)
      graph_.add_output(b_(gradient) / control(kLossScale).cast(gradient->dtype()));
  }

  /// Everything that writes a variable comes here, after all that can fail.
  void add_updates() {
    b_.name_nodes("update");
    Expr factor = 1 / (control(kLossScale) * static_cast<double>(settings_.accumulation_steps));
    if (settings_.accumulation_steps > 1) {
      accumulate(factor);
      factor = factor.like(1);
    }
    const Expr norm = gradient_norm() * factor;
    graph_.add_output(norm);
    if (const auto most = settings_.max_gradient_norm)
      factor = factor * (*most / (norm + 1e-6)).with("Min", norm.like(1));
    const Expr is_sound = is_finite(loss()).with("And", is_finite(norm));
    Optimizer optimizer(step_, settings_.optimizer, factor,
                        is_sound.with("And", control(kEndsStep).cast(DType::kBool)));
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const Weight& weight = result_.parameters[i];
      optimizer.add_update(weight, b_(weights_.at(weight.name)), b_(gradients_[i]));
    }
    update_statistics(is_sound);
  }

  Differentiated finish() && {
    SessionConfig config = recipe_.config;
    config.precision =
        settings_.precision == DType::kBFloat16 ? Precision::kBFloat16 : Precision::kFloat32;
    if (settings_.is_mixed() &&
        (config.precision == Precision::kFloat32 || !has_precision(config))) {
      if (controls_ == nullptr) run_portable_passes(graph_, config);
      round_operands(graph_, settings_.precision);
    }
    result_.session = std::move(step_).compile(std::move(config));
    return std::move(result_);
  }

 private:
  Expr loss() const { return b_(graph_.outputs()[0]); }
  Expr control(Control which) const { return ops::gather(b_(controls_), b_.integer(which)); }

  void recompute(const Node& last_forward) {
    // What the rules made in vain must not count as reading activations.
    for (Value* gradient : gradients_) graph_.add_output(gradient);
    graph_.erase_dead_nodes();
    Values weights;
    for (const auto& [name, value] : weights_) weights.push_back(value);
    recompute_activations(graph_, last_forward, weights);
  }

  /// In float32, a batch whose loss is not finite is an error, and must leave the sums alone.
  void accumulate(Expr factor) {
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const std::string& name = result_.parameters[i].name;
      const Expr old = step_.add_variable(slot_name(kAccumulated, name), *weights_.at(name));
      const Expr sum = b_.where(control(kStartsStep).cast(DType::kBool), old.like(0), old) +
                       b_(gradients_[i]) * factor.cast(old->dtype());
      gradients_[i] = settings_.is_mixed() ? sum : b_.where(is_finite(loss()), sum, old);
      step_.update(old->name, gradients_[i]);
    }
  }

  Expr gradient_norm() const {
    const bool is_wide = std::ranges::count(gradients_, DType::kFloat64, &Value::dtype) > 0;
    Values squares;
    for (Value* gradient : gradients_) {
      squares.push_back(b_(gradient)
                            .then("ReduceSumSquare")
                            .reshape({1})
                            .cast(is_wide ? DType::kFloat64 : DType::kFloat32));
    }
    return b_.concat(squares).cast(DType::kFloat64).reduce("ReduceSum", {0}, false).then("Sqrt");
  }

  /// A BatchNorm that is used twice has its say twice.
  void update_statistics(Expr is_sound) {
    std::map<std::string, Value*> current;
    auto moment = moments_.begin();
    for (const Observation& observation : observations_) {
      for (const std::string& name : {observation.mean, observation.variance}) {
        Value*& value = current.try_emplace(name, weights_.at(name)).first->second;
        value = b_(value) * observation.momentum +
                b_(*moment++).cast(value->dtype()) * (1 - observation.momentum);
      }
    }
    for (const auto& [name, value] : current) {
      step_.update(name, b_.where(is_sound, value, weights_.at(name)));
    }
  }

  const Recipe& recipe_;
  const Settings& settings_;
  StepGraph step_;
  Graph& graph_;
  Builder& b_;
  std::map<std::string, Value*> weights_;
  Value* controls_ = nullptr;
  std::vector<Observation> observations_;
  Values moments_;
  Values gradients_;
  Differentiated result_;
};

}  // namespace

Differentiated training_step(const Recipe& recipe) {
  StepBuilder builder(recipe);
  builder.add_loss();
  builder.add_backward();
  builder.add_updates();
  return std::move(builder).finish();
}

Differentiated gradient_step(const Recipe& recipe) {
  StepBuilder builder(recipe);
  builder.add_loss();
  builder.add_backward();
  builder.add_gradient_outputs();
  return std::move(builder).finish();
}

std::unique_ptr<Session> evaluation_step(const Recipe& recipe) {
  StepBuilder builder(recipe);
  builder.add_loss();
  return std::move(builder).finish().session;
}

std::unique_ptr<Session> prediction_step(const Recipe& recipe) {
  Settings exact = recipe.settings;
  exact.precision = DType::kFloat32;
  const Recipe own = {recipe.model, exact, recipe.loss, recipe.config};
  return StepBuilder(own).finish().session;
}

}  // namespace onward::training
