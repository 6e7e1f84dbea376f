// A run of steps whose shapes all follow from its inputs, so that it can be planned as a whole.
#pragma once

#include <list>

#include "base/system/mutex.h"
#include "runtime/instructions.h"

namespace onward {

struct Plan;

class Stage {
 public:
  /// The slots are numbered within the stage, inputs first. `keyed[i]` says that planning needs the
  /// contents of input `i`.
  Stage(StepList steps, std::vector<bool> keyed);

  /// Plans for these inputs, unless a recent run did, and executes the plan.
  void run(std::span<const Datum* const> inputs, std::span<Datum* const> outputs, Run& run) const;

  const StepList& list() const { return list_; }
  bool is_keyed(size_t input) const { return keyed_[input]; }
  /// The slot whose storage `slot` shares, by being a view of it, or else itself.
  int root(int slot) const { return roots_[slot]; }
  /// The last step to need a root's storage; past the last step, if it leaves the stage.
  int last_use(int root) const { return last_uses_[root]; }
  bool escapes(int root) const { return last_uses_[root] == std::ssize(list_.steps); }

 private:
  std::shared_ptr<const Plan> plan_for(std::span<const Datum* const> inputs, Run& run) const;

  StepList list_;
  std::vector<bool> keyed_;
  std::vector<int> roots_;
  std::vector<int> last_uses_;

  mutable Mutex mutex_;
  /// Most recently used first.
  mutable std::list<std::pair<std::string, std::shared_ptr<const Plan>>> plans_;
};

}  // namespace onward
