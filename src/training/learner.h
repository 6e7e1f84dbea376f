// Where a trainer's tensors lie, and how its steps run: in one process, or over several ranks.
#pragma once

#include "training/optimizer.h"
#include "training/step_parts.h"

namespace onward::training {

using Batch = std::span<const Feed>;
using Figures = std::map<std::string, double>;

/// An Entry is one tensor of a trainer's state: a weight, or one of the optimizer's slots for it.
struct Entry {
  const Weight* weight;
  std::string slot = {};

  std::string name() const { return slot.empty() ? weight->name : slot_name(slot, weight->name); }
};

class Learner {
 public:
  virtual ~Learner() = default;

  /// Returns what a batch may hold.
  virtual const std::vector<Port>& inputs() const = 0;
  /// Returns the weights that train and that the loss depends on, in the model's order.
  virtual const std::vector<Weight>& parameters() const = 0;

  /// Gives the loss, the extra outputs and, at the end of a step, the gradients' norm. Unless the
  /// loss and the norm are both finite, no weight changes.
  virtual std::vector<Datum> train(Batch batch, const Controls& controls, const Feed& optimizer,
                                   const RunOptions& options) = 0;
  /// Says, once, that `train` has added to the accumulated gradients and then failed, or met a loss
  /// that is not finite.
  virtual bool take_gradients_invalid() { return false; }
  /// Gives the loss and the extra outputs.
  virtual std::vector<Datum> evaluate(Batch batch, const RunOptions& options) = 0;
  virtual std::vector<Datum> predict(Batch batch, const RunOptions& options) = 0;
  virtual Tensors gradients(Batch batch, double loss_scale, const RunOptions& options) = 0;

  /// Returns the whole tensor, on the host. It may be the learner's own storage.
  virtual Tensor get(const Entry& entry) const = 0;
  /// Only the first rank's `given` is read.
  virtual void set(const Entry& entry, const Tensor* given) = 0;

  // These functions are about this process alone.

  /// Returns how much of that tensor it holds.
  virtual size_t held_bytes(const Entry& entry) const = 0;
  virtual void add_figures(Figures&) const {}

  // These functions are about the pipeline. Without one, the model is one stage.

  /// Returns the names of the values at which the stages part.
  virtual std::vector<Strings> cuts() const { return {}; }
};

std::unique_ptr<Learner> local_learner(const Recipe& recipe, Tensors initial);

}  // namespace onward::training
