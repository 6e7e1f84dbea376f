// A model, a loss and an optimizer, with all that changes as they train.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "training/checkpoint.h"
#include "training/schedule.h"
#include "training/steps.h"

namespace onward::training {

struct Progress {
  int64_t steps = 0;    ///< Updates made.
  int64_t batches = 0;  ///< Calls of `train_step`.
  int64_t skipped = 0;  ///< Updates left out for an overflow.
  int64_t pending = 0;  ///< Batches that wait for their update.
  int64_t seed = 0;
  LossScale scale;
  /// Of the latest step, before clipping. It is not part of the state.
  double gradient_norm = NAN;
};

/// Threads may share one. Their calls take turns. A call that throws changes nothing, unless it
/// says otherwise.
class Trainer {
 public:
  Trainer(const onnx::Source& source, const onnx::LoadOptions& load, SessionConfig config,
          Settings settings);

  /// What a batch may hold.
  const std::vector<Port>& inputs() const { return training_.inputs; }
  const Port& input(std::string_view name) const;
  /// What `predict` gives.
  const std::vector<Port>& outputs() const { return outputs_; }
  const Settings& settings() const { return settings_; }
  /// The progress, under its public names. The learning rate is the next update's, outside groups.
  std::map<std::string, double> figures() const;
  int64_t seed() const;

  // These two give the loss, and then the extra outputs.

  /// `loss_scale` is for this batch alone. In float32, a gradient that is not finite is an error
  /// that also drops the batches accumulated so far.
  std::vector<Datum> train_step(std::span<const Feed> batch, RunOptions options = {},
                                std::optional<double> loss_scale = {});
  std::vector<Datum> eval_step(std::span<const Feed> batch, const RunOptions& options = {});

  std::vector<Datum> predict(std::span<const Feed> batch, const RunOptions& options = {});
  /// Those that `train_step` would find for this batch, by parameter.
  Tensors gradients(std::span<const Feed> batch, RunOptions options = {});

  const std::vector<Weight>& weights() const { return model_.weights(); }
  /// The weights that train, in the model's order.
  const std::vector<Weight>& parameters() const { return training_.parameters; }
  /// A copy of any weight.
  Tensor weight(std::string_view name) const;

  /// A copy of all weights and all that a resumed run needs.
  Tensors state() const;
  /// Unless `strict`, it takes whichever tensors it knows, and keeps the rest of its own.
  void load_state(const Tensors& given, bool strict);
  void save_checkpoint(const std::filesystem::path& path) const;
  void load_checkpoint(const std::filesystem::path& path, bool strict);
  void export_model(const std::filesystem::path& path) const;

 private:
  class Turn;

  Recipe recipe() const { return {model_, settings_, loss_ ? &*loss_ : nullptr, config_}; }
  std::vector<Datum> run(const Session& session, std::span<const Feed> batch, std::vector<Feed> own,
                         const RunOptions& options);
  RandomStream next_random() const;
  // These make no copies.
  Tensors variables(bool with_accumulated) const;
  Tensors shared_state(bool with_accumulated) const;

  Settings settings_;
  SessionConfig config_;
  Progress progress_;
  State state_;
  TrainableModel model_;
  std::optional<Model> loss_;
  std::vector<Port> outputs_;
  Differentiated training_;
  // Each is made when it is first needed.
  std::unique_ptr<Session> gradients_;
  std::unique_ptr<Session> evaluation_;
  std::unique_ptr<Session> prediction_;

  mutable std::mutex mutex_;
  mutable std::atomic<std::thread::id> holder_;
};

}  // namespace onward::training
