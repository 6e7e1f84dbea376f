// A run of instructions whose shapes all follow from its inputs, so that it can be planned as a
// whole.
#pragma once

#include <list>

#include "base/system/mutex.h"
#include "runtime/instructions.h"

namespace onward {

struct Plan;

class Segment {
 public:
  /// The slots are numbered within the segment, inputs first. `keyed[i]` says that planning needs
  /// the contents of input `i`.
  Segment(InstructionList instructions, std::vector<bool> keyed);

  /// Makes the plan for these inputs, unless a recent run did. Its kernels may append to the caches
  /// among the inputs that `expendable` marks, which is empty if there are none.
  std::shared_ptr<const Plan> plan_for(std::span<const Datum* const> inputs, Run& run,
                                       const std::vector<bool>& expendable = {}) const;

  const InstructionList& list() const { return list_; }
  bool is_keyed(size_t input) const { return keyed_[input]; }
  /// Returns the slot whose storage `slot` shares, by being a view of it, or else itself.
  int root(int slot) const { return roots_[slot]; }
  /// Returns the last instruction to need a root's storage; past the last instruction, if it leaves
  /// the segment.
  int last_use(int root) const { return last_uses_[root]; }
  bool escapes(int root) const { return last_uses_[root] == std::ssize(list_.instructions); }

 private:
  InstructionList list_;
  std::vector<bool> keyed_;
  std::vector<int> roots_;
  std::vector<int> last_uses_;

  mutable Mutex mutex_;
  /// The most recently used plan comes first.
  mutable std::list<std::pair<std::string, std::shared_ptr<const Plan>>> plans_;
};

}  // namespace onward
