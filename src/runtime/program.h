// A partitioned graph, ready to run.
#pragma once

#include "runtime/segment.h"

namespace onward {

/// The steps are cut into stages wherever a shape depends on data: at each dynamic operator, and
/// before any step whose shape depends on a value that the stage itself computes. Most models are
/// one stage. Values that pass between stages live in the arena.
class Program {
 public:
  /// The graph and the environment must outlive it.
  Program(Graph& graph, const Environment& environment,
          std::span<const VariableLink> variables = {});

  /// The device that input `i` must be on.
  int input_device(size_t i) const { return input_devices_[i]; }

  /// Thread-safe. The results may share storage with the inputs, with constants and with each
  /// other. A variable that holds its storage alone may be overwritten by its new value.
  std::vector<Datum> run(std::span<const Datum* const> inputs, Run& run) const;

 private:
  /// A stage, or one dynamic step.
  struct Segment {
    std::unique_ptr<Stage> stage;
    std::optional<Step> dynamic_step;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> released = {};  ///< Slots that nothing later reads.
  };

  struct Output {
    int slot;
    bool is_last;  ///< Of the outputs that name this slot.
  };

  void add_stage(StepList& list, int begin, int end, const std::vector<int>& last_reader);
  static void run_dynamic(const Step& step, std::span<const Datum* const> inputs,
                          std::span<Datum* const> outputs, Run& run);

  std::vector<int> input_devices_;
  std::vector<Output> outputs_;
  std::vector<Segment> segments_;
  /// An entry for each slot that passes between segments, inputs first; none unless it is constant.
  std::vector<Datum> constants_;
};

}  // namespace onward
