// A partitioned graph, ready to run.
#pragma once

#include "runtime/plan.h"
#include "runtime/targets.h"

namespace onward {

/// The instructions are cut into segments wherever a shape depends on data: at each dynamic
/// operator, and before any instruction whose shape depends on a value that the segment itself
/// computes. Most models are one segment. Values that pass between segments live in the arena.
class Program {
 public:
  /// The graph and the environment must outlive it.
  Program(Graph& graph, const Environment& environment,
          std::span<const VariableLink> variables = {});
  /// Makes the program of a subgraph, which takes and gives its values where `boundary` says.
  Program(Graph& graph, const Environment& environment, const Boundary& boundary);

  /// Returns the device that input `i` must be on.
  int input_device(size_t i) const { return input_devices_[i]; }

  /// Any number of threads may call this at once. The results may share storage with the inputs,
  /// with constants and with each other. A variable that holds its storage alone may be overwritten
  /// by its new value.
  ///
  /// `targets` must not overlap each other. If they all fit, and the program ends with a segment,
  /// its kernels write their results there. If they may overlap the inputs, kernels only append in
  /// place to the caches that are targets too. The caller copies the other results. `for_host` says
  /// which of the first outputs the caller would copy to the host, and those may come there
  /// already.
  std::vector<Datum> run(std::span<const Datum* const> inputs, Run& run,
                         std::span<const Target> targets = {},
                         const std::vector<bool>& for_host = {},
                         bool may_overlap_inputs = false) const;

 private:
  /// A Part is a segment, or one dynamic instruction.
  struct Part {
    std::unique_ptr<Segment> segment;
    std::optional<Instruction> dynamic_instruction;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> released = {};  ///< Slots that nothing later reads.
  };

  struct Output {
    int slot;
    bool is_last;  ///< Says whether no later output names this slot.
  };

  explicit Program(InstructionList list);

  void add_segment(InstructionList& list, int begin, int end, const std::vector<int>& last_reader);

  // In these, `value` looks up the slots that were filled before the last segment.

  /// Returns whether each target fits its output, given that segment's plan.
  bool all_fit(std::span<const Target> targets, const Plan& plan,
               FunctionRef<const Datum*(int slot)> value) const;
  /// Returns a delivery for each output of that segment.
  std::vector<Delivery> match_targets(std::span<const Target> targets) const;
  /// Marks those of that segment's inputs that its kernels may overwrite.
  std::vector<bool> expendable_inputs(std::span<const Target> targets,
                                      FunctionRef<const Datum*(int slot)> value) const;

  /// Marks the deliveries of the last segment's outputs that only the host is to get.
  void mark_for_host(const std::vector<bool>& for_host, std::span<Delivery> deliveries) const;
  static void run_dynamic(const Instruction& instruction, std::span<const Datum* const> inputs,
                          std::span<Datum* const> outputs, Run& run);

  std::vector<int> input_devices_;
  std::vector<Output> outputs_;
  std::vector<Part> parts_;
  /// Has an entry for each slot that passes between parts, inputs first. An entry is none unless
  /// its slot is constant.
  std::vector<Datum> constants_;
};

}  // namespace onward
