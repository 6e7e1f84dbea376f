// A partitioned graph as a flat list of instructions over numbered slots.
#pragma once

#include "runtime/locator.h"

namespace onward {

/// A Slot is a value on one device. A value that two devices need has two slots, and an instruction
/// that copies it.
struct Slot {
  static constexpr int kNone = -1;

  Facts facts;
  int device;
  /// If this is a variable's new value, `replaces` is the slot of the old one, whose storage it may
  /// take.
  int replaces = kNone;
};

struct Instruction {
  enum class Role : uint8_t { kKernel, kView, kShapeQuery, kTransfer, kDynamic };

  Role role;
  const Node* node;  ///< It is null for a transfer.
  Kernel kernel;
  std::vector<int> inputs;  ///< An absent input is `Slot::kNone`.
  std::vector<int> outputs;
  /// Its results follow from shapes alone, so it is computed once for each plan, not in each run.
  bool at_plan_time = false;
  /// Only the shapes of its results are read, so it is never launched.
  bool for_shapes_only = false;

  /// Returns whether planning needs the contents of input `i`.
  bool plan_reads(size_t i) const;
  /// Returns whether a run reads the contents of its inputs.
  bool run_reads() const { return !at_plan_time && role != Role::kView; }
  std::string describe() const;
};

struct InstructionList {
  std::vector<Slot> slots;
  std::vector<Instruction> instructions;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// The graph's constants are made to own their storage, so that nothing refers to a file. Those
/// that one device alone reads move there.
InstructionList list_instructions(Graph& graph, const Environment& environment,
                                  const Boundary& boundary);

}  // namespace onward
