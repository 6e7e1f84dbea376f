// Explaining a run's error in the terms of the model's file.
#pragma once

#include "runtime/session.h"

namespace onward {

/// An Outline is a copy of a graph without its weights, taken before providers fuse its nodes and
/// reorder their axes. What those nodes say of a shape that does not fit would mean nothing to the
/// user, so a run that fails looks for the misfit here.
class Outline {
 public:
  explicit Outline(const Graph& graph);

  /// Throws kInvalidArgument if a node cannot take the shapes that follow from these inputs.
  void check(std::span<const Datum* const> inputs, const SessionConfig& config) const;

 private:
  /// Its first inputs are the original's. The others stand for the values that were left out.
  Graph graph_;
};

}  // namespace onward
