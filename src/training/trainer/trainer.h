// A model, a loss and an optimizer, with all that changes as they train.
#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "training/fork_aware_mutex.h"
#include "training/learner.h"
#include "training/parallel/job.h"
#include "training/schedule.h"

namespace onward::training {

struct Progress {
  int64_t steps = 0;    ///< Counts the updates that were made.
  int64_t batches = 0;  ///< Calls of `train_step`.
  int64_t skipped = 0;  ///< Counts the updates that an overflow cancelled.
  int64_t pending = 0;  ///< Batches that wait for their update.
  int64_t seed = 0;
  LossScale scale;
  /// The groups that were given no learning rate have this one.
  double default_rate = kUsualRate;
  /// This is the latest step's norm, before clipping. It is not part of the state.
  double gradient_norm = NAN;
};

/// Threads may share a Trainer. Their calls take turns. A call that throws changes nothing, unless
/// it says otherwise. In the child of a fork that came during a call, all calls throw.
///
/// With parallel settings, all ranks make the same calls in the same order, and get the same
/// results. Only the figures are each rank's own to ask for, and without a pipeline `predict` and
/// `copy_weights`. What is loaded is the first rank's, and it alone writes files.
class Trainer {
 public:
  Trainer(const ModelSource& source, const onnx::LoadOptions& load, SessionConfig config,
          Settings settings);

  /// Returns what a batch may hold.
  const std::vector<Port>& inputs() const { return inputs_; }
  const Port& input(std::string_view name) const;
  /// Returns what `predict` gives.
  const std::vector<Port>& outputs() const { return form_.load()->outputs; }
  const Settings& settings() const { return settings_; }
  /// The progress, under its public names. The learning rate is the next update's, outside groups.
  Figures figures() const;
  /// Returns what this process holds, and how busy it was in the latest `train_step`.
  Figures usage() const;
  const Job& job() const { return *job_; }
  int64_t seed() const;

  // These two give the loss, and then the extra outputs.

  /// `loss_scale` is for this batch alone. In float32, a gradient that is not finite is an error
  /// that also drops the batches accumulated so far.
  std::vector<Datum> train_step(Batch batch, RunOptions options = {},
                                std::optional<double> loss_scale = {});
  std::vector<Datum> eval_step(Batch batch, const RunOptions& options = {});

  std::vector<Datum> predict(Batch batch, const RunOptions& options = {});
  /// Returns the gradients that `train_step` would find for this batch, by parameter.
  Tensors gradients(Batch batch, RunOptions options = {});

  /// Returns all the weights but the frozen ones under an adapter.
  std::vector<Weight> weights() const;
  /// Returns the weights that train, in the model's order.
  const std::vector<Weight>& parameters() const { return form_.load()->parameters; }
  Tensors copy_weights(const Strings& names) const;

  /// Returns a copy of those weights, and of all else that a resumed run needs.
  Tensors state() const;
  /// Unless `strict`, it takes whichever tensors it knows, and keeps the rest of its own. A copy of
  /// a tied weight that is given by its own name becomes a weight of its own.
  void load_state(const Tensors& given, bool strict);
  /// `run` is the caller's record of the run, which `read_checkpoint_header` gives back. Frozen
  /// weights that are as the model's file has them are left out.
  void save_checkpoint(const std::filesystem::path& path, const std::string& run = {}) const;
  void load_checkpoint(const std::filesystem::path& path, bool strict);
  /// `metadata` is added to the file's own. An adapter is merged.
  void export_model(const std::filesystem::path& path,
                    const std::map<std::string, std::string>& metadata = {}) const;
  /// Writes the adapter in PEFT's format, along with any other weights that train.
  void save_adapter(const std::filesystem::path& folder) const;

  /// Returns the names of the values at which the pipeline's stages part.
  std::vector<Strings> cuts() const { return form_.load()->cuts; }
  /// Writes the model, cut there, as "stage_0.onnx" and so on.
  void export_stages(const std::filesystem::path& folder) const;

 private:
  class Turn;

  /// A Form is one variant of the model, and what follows from that.
  struct Form {
    TrainableModel model;
    std::vector<Port> outputs = {};
    std::vector<Weight> parameters = {};
    std::vector<Strings> cuts = {};
  };

  /// The scope counts all that the members' initializers allocate against the memory limit.
  Trainer(const Arena::Scope& scope, const ModelSource& source, const onnx::LoadOptions& load,
          SessionConfig&& config, Settings settings);

  const TrainableModel& model() const { return form_.load()->model; }
  Recipe recipe(const TrainableModel& model) const {
    return {model, settings_, loss_ ? &*loss_ : nullptr, config_};
  }
  /// Makes a learner that starts from these weights, and fills in the rest of the form.
  std::unique_ptr<Learner> make_learner(Form& form, Tensors initial) const;
  /// Has all ranks start from the first one's seed, rate and frozen weights.
  void follow_first_rank(Form& form, Tensors& initial);
  /// Goes on from the present state, with the model that `change` makes from the present weights.
  /// It may give the first values of the new model's.
  void change_form(FunctionRef<TrainableModel(const Tensors&, Tensors&)> change);
  bool has_stacked_head(const Tensors& given) const;
  std::vector<Feed> prepared(Batch batch) const;
  RandomStream next_random() const;
  std::vector<Entry> entries(const Form& form, bool with_accumulated) const;
  std::vector<Entry> entries(bool with_accumulated) const {
    return entries(*form_, with_accumulated);
  }
  /// Unless `keeps`, it only does its part for other ranks. The results may be the learner's own.
  Tensors gather(const std::vector<Entry>& entries, bool keeps) const;
  Tensors gather_state(bool keeps, bool with_implied) const;
  /// Returns the scalars for a state that has these other tensors.
  Tensors counters(const Tensors& others) const;
  Progress progress_in(const Tensors& given, bool strict) const;
  void load(FunctionRef<Tensors()> read, bool strict, const std::string& context = {});
  void take(const Tensors& given, bool strict, const std::string& context);
  void write_with_weights(bool with_implied, FunctionRef<void(const Tensors&)> write) const;

  Settings settings_;
  std::shared_ptr<Job> job_;
  /// Tells it from the job's other trainers.
  int number_ = 0;
  SessionConfig config_;
  Progress progress_;
  /// None is ever dropped, since callers may hold on to its lists.
  std::list<Form> forms_;
  std::atomic<const Form*> form_;
  std::optional<Model> loss_;
  /// It is empty if the model was given as bytes.
  std::filesystem::path model_file_;
  /// Holds the other files that it has read: the model's external data, and the loss's graph.
  std::vector<std::filesystem::path> other_files_;
  std::vector<Port> inputs_;
  std::shared_ptr<Learner> learner_;

  mutable ForkAwareMutex mutex_;
  mutable std::atomic<std::thread::id> holder_;
};

}  // namespace onward::training
