// In one process, a training step is one session.

#include "training/learner.h"
#include "training/steps.h"

namespace onward::training {
namespace {

class LocalLearner final : public Learner {
 public:
  LocalLearner(const Recipe& recipe, Tensors initial) : recipe_(recipe) {
    for (const auto& [name, tensor] : initial) {
      state_.set(name, tensor);
      tensor.release_pages();
    }
    initial.clear();
    training_ = training_step(recipe);
    for (const Weight& weight : training_.parameters) {
      Strings slots = slots_of(recipe.settings.optimizer, weight);
      if (recipe.settings.accumulation_steps > 1) slots.emplace_back(kAccumulated);
      for (const std::string& slot : slots)
        state_.set(slot_name(slot, weight.name), Tensor::zeros(weight.dtype(), weight.shape));
    }
  }

  const std::vector<Port>& inputs() const override { return training_.inputs; }
  const std::vector<Weight>& parameters() const override { return training_.parameters; }

  std::vector<Datum> train(Batch batch, const Controls& controls, const Feed& optimizer,
                           const RunOptions& options) override {
    return run_step(*training_.session, batch, {controls.feed(), optimizer}, options, state_);
  }

  std::vector<Datum> evaluate(Batch batch, const RunOptions& options) override {
    if (!evaluation_) evaluation_ = evaluation_step(recipe_);
    return run_step(*evaluation_, batch, {}, options, state_);
  }

  std::vector<Datum> predict(Batch batch, const RunOptions& options) override {
    if (!prediction_) prediction_ = prediction_step(recipe_);
    return run_step(*prediction_, batch, {}, options, state_);
  }

  Tensors gradients(Batch batch, double loss_scale, const RunOptions& options) override {
    if (!gradients_) gradients_ = gradient_step(recipe_).session;
    const std::vector<Datum> results =
        run_step(*gradients_, batch, {Controls{loss_scale}.feed()}, options, state_);
    Tensors named;
    auto result = results.end() - std::ssize(parameters());
    for (const Weight& weight : parameters()) named[weight.name] = result++->tensor();
    return named;
  }

  Tensor get(const Entry& entry) const override { return state_.get(entry.name()).on_host(); }
  /// Nothing is allocated, so this cannot fail half way through a state.
  void set(const Entry& entry, const Tensor* given) override {
    state_.get(entry.name()).copy_from(*given);
  }

  size_t held_bytes(const Entry& entry) const override {
    return state_.get(entry.name()).byte_size();
  }

 private:
  Recipe recipe_;
  State state_;
  Differentiated training_;
  // Each session is made when it is first needed.
  std::unique_ptr<Session> gradients_;
  std::unique_ptr<Session> evaluation_;
  std::unique_ptr<Session> prediction_;
};

}  // namespace

std::unique_ptr<Learner> local_learner(const Recipe& recipe, Tensors initial) {
  return std::make_unique<LocalLearner>(recipe, std::move(initial));
}

}  // namespace onward::training
