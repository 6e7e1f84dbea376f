// A step's graph, cut into the stages of a pipeline.
#pragma once

#include <unordered_map>

#include "passes/queries.h"
#include "training/parallel/excerpt.h"
#include "training/step_parts.h"

namespace onward::training {

/// This is the kind of the inputs that come from the stage before.
constexpr std::string_view kReceived = "received";

enum class Mode : uint8_t { kTraining, kEvaluation, kPrediction };

/// Returns the nodes that belong to one stage: effects, and all that follows from them or from the
/// contents of a batch. What follows from weights and shapes alone is computed wherever it is
/// needed.
NodeSet placed_nodes(const StepGraph& step);

/// Returns whether the value can travel between stages, and its gradient back if it `varies` with
/// the parameters.
bool can_cross(const Value& value, bool varies);

class Stages {
 public:
  /// A stage has what its cut needs and no earlier stage has. The last has the rest, and gives the
  /// results. With a loss, that is shared as by `share_loss`.
  Stages(const Recipe& recipe, Mode mode, const std::vector<Strings>& cuts);

  int count() const { return static_cast<int>(crossings_.size()) - 1; }
  /// Its outputs are the results, and then the moments: the new value of each statistic.
  const StepGraph& whole() const { return whole_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const Strings& statistics() const { return statistics_; }
  /// Returns what `share_loss` gave.
  std::optional<StepGraph>& counter() { return counter_; }

  /// Returns what a stage gets from the one before, perhaps only to pass it on. After the last come
  /// the results.
  const Values& crossing(int stage) const { return crossings_[stage]; }
  /// Returns the positions, among all moments, of those that a stage finds.
  std::vector<size_t> moments_of(int stage) const;
  /// Its outputs are what crosses to the next, and then its moments.
  StepGraph stage(int index) const;

 private:
  Values find_cut(const Strings& names) const;
  void assign(const std::vector<Values>& cuts);
  void pull_back();
  void find_crossings(int count);
  int stage_of(const Value& value) const;

  StepGraph whole_;
  std::vector<Port> inputs_;
  Strings statistics_;
  std::optional<StepGraph> counter_;
  Values results_;
  Values moments_;
  /// Holds the stage of each placed node.
  std::unordered_map<const Node*, int> stages_;
  std::vector<Values> crossings_;
};

}  // namespace onward::training
