// A trainer's tensors, which lie whole or in pieces on some ranks, as whole ones on all.
#pragma once

#include "training/learner.h"
#include "training/parallel/buckets.h"

namespace onward::training {

/// Its functions are the Learner's. The accumulated gradients are the sum of all ranks' buckets.
class SpreadState {
 public:
  SpreadState(Job& job, const Layout& layout, Buckets& buckets, State& state)
      : job_(job), layout_(layout), buckets_(buckets), state_(state) {}

  Tensor get(const Entry& entry) const;
  void set(const Entry& entry, const Tensor* given) const;
  size_t held_bytes(const Entry& entry) const;

 private:
  Piece piece(int rank, const Entry& entry) const;

  Job& job_;
  const Layout& layout_;
  Buckets& buckets_;
  State& state_;
};

}  // namespace onward::training
