// The end of a step: from the summed gradients to new weights on every rank.
#pragma once

#include "training/parallel/buckets.h"

namespace onward::training {

class Update {
 public:
  /// Puts this rank's slots of the optimizer into `state`. `config` has the provider of rank_ops.h.
  Update(const Layout& layout, Buckets& buckets, int rank, const Settings& settings,
         const SessionConfig& config, State& state);

  /// Returns the norm of all gradients. Nothing changes unless that is finite, and the controls end
  /// a step.
  double run(const Controls& controls, const Feed& optimizer, const RunOptions& options);

 private:
  /// Returns what this rank updates of a parameter's tensor.
  Tensor own_part(const Tensor& whole, size_t parameter) const;

  const Layout& layout_;
  Buckets& buckets_;
  int rank_;
  bool is_sharded_;
  State& state_;
  /// Holds the parameters of which it updates something.
  std::vector<size_t> own_;
  std::unique_ptr<Session> session_;
};

}  // namespace onward::training
