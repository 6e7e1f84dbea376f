// Recording how work is cut into tasks, which shows how it would scale on more cores than are at
// hand.
#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"

namespace onward {

/// While a TaskTrace lives, the loops that its thread would share run on that thread alone, and
/// each task is timed.
class TaskTrace {
 public:
  struct Loop {
    /// This many threads would have taken part.
    int members;
    std::vector<double> seconds;
  };

  TaskTrace();
  TaskTrace(const TaskTrace&) = delete;
  TaskTrace& operator=(const TaskTrace&) = delete;
  ~TaskTrace();

  /// Returns this thread's trace, or null.
  static TaskTrace* current();

  /// Runs each task as the member that would start with it, so that work which each member repeats
  /// is repeated here too.
  void run(int64_t count, int members, FunctionRef<void(int64_t, int)> body);

  std::vector<Loop> loops;

 private:
  TaskTrace* outer_;
};

}  // namespace onward
