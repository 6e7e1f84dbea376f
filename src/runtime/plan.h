// A segment, specialised to the shapes of its inputs: every kernel is prepared and every tensor has
// its place, so that executing it looks nothing up and allocates only what outlives it.
#pragma once

#include "runtime/segment.h"

namespace onward {

/// Memory comes in regions, whose addresses each run fills in. They are numbered: the segment's
/// inputs, one workspace for each device, and then the tensors that get a buffer of their own.
struct Plan {
  struct Allocation {
    int region;
    int device;
    DType dtype;
    Shape shape;
    /// This segment input gives up its storage, if nothing else holds it and it has the room.
    int donor = Slot::kNone;
    /// Says whether the tensor is likely to be extended in the next run.
    bool grows = false;
  };

  struct Action {
    const Instruction* instruction;
    Launch launch;
    std::vector<Location> locations;  ///< They are in the order that `Call` takes.
    std::vector<Allocation> allocations = {};
    std::vector<int> releases = {};  ///< Regions that end with this action.
    Shape shape = {};                ///< Only profiles read this and `flops`.
    double flops = 0;
    bool downloads = false;
    bool overwrites = false;  ///< Says whether it overwrites what a variable holds.
    /// This is the provider that can replay it, if there is one.
    const Provider* replayed_by = nullptr;
  };

  /// A Stretch is some consecutive actions, which need no help from the host once they have their
  /// memory.
  struct Stretch {
    size_t begin;
    size_t end;
    std::vector<int> regions;  ///< These are all that its launches use.
    std::unique_ptr<Replayer> replayer;
  };

  struct Result {
    std::optional<Tensor> constant;
    int region;
    int device;
    DType dtype;
    Shape shape;
  };

  std::vector<size_t> workspace_bytes;
  int region_count = 0;
  std::vector<Action> actions;
  std::vector<Stretch> stretches;
  std::vector<Result> results;
  /// Holds what was computed while planning, and is read by the actions.
  std::vector<Tensor> constants;
};

Plan make_plan(const Segment& segment, std::span<const Datum* const> inputs, Run& run,
               const std::vector<bool>& expendable);

/// Finds the stretches of a plan's actions that their providers can replay.
std::vector<Plan::Stretch> find_stretches(std::span<const Plan::Action> actions);

/// A Delivery says where the caller wants one of a segment's outputs.
struct Delivery {
  /// This is null, or has the output's type and shape. Where it can, the kernel that makes the
  /// output writes it there, and the output is then a view of it.
  const Tensor* target = nullptr;
  /// If the output is made on a device, it is then copied within the segment's one wait.
  bool is_for_host = false;
};

/// `deliveries` is empty, or has one for each output.
void execute(const Plan& plan, std::span<const Datum* const> inputs,
             std::span<Datum* const> outputs, std::span<const Delivery> deliveries, Run& run);

}  // namespace onward
