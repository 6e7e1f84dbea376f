// The sessions of one stage.
#pragma once

#include "training/parallel/layout.h"

namespace onward::training {

// The kinds of a backward pass's inputs, besides those of the forward pass.

/// These inputs are what the forward pass kept for the backward pass.
constexpr std::string_view kKept = "kept";
/// These inputs are the gradients that come from the next stage.
constexpr std::string_view kReturned = "returned";
/// These inputs are each parameter's part of its bucket.
constexpr std::string_view kSum = "sum";

struct StageSteps {
  /// Gives what crosses to the next stage, its moments, and then what it keeps. On the last stage
  /// it runs the backward pass too, and gives that one's results instead of keeping anything.
  std::unique_ptr<Session> forward;
  /// Fills the buckets, and gives the gradients that go to the stage before.
  std::unique_ptr<Session> backward = {};
  size_t sent = 0;
  /// Holds the positions of this stage's moments among all the model's.
  std::vector<size_t> moments = {};
  bool trains = false;
};

/// Returns whether a step has several backward passes, so that each adds to the buckets. They then
/// hold the gradients times `Controls::gradient_factor`.
bool accumulates(const Settings& settings);

/// `config` has the provider of rank_ops.h.
StageSteps training_steps(const Stages& stages, const Layout& layout, int rank,
                          const Settings& settings, const SessionConfig& config);
StageSteps forward_steps(const Stages& stages, int rank, const SessionConfig& config,
                         DType precision);

}  // namespace onward::training
