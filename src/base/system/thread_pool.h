// One pool of threads serves the whole process. Work reaches it through a Team.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/function_ref.h"

namespace onward {

/// Returns the size of a Team when the user names none.
int default_thread_count();

/// A Team is the calling thread, and workers borrowed from the pool until the team is destroyed.
///
/// Teams that work at the same time share the workers equally. So how work is split must never
/// change its result. A team belongs to one thread, and its loops do not nest.
class Team {
 public:
  explicit Team(int size);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Returns the most threads that a loop can use.
  int size() const { return size_; }

  /// Has the team's own thread call `check` between tasks. What that throws ends the loop.
  void set_checkpoint(std::function<void()> check) { checkpoint_ = std::move(check); }

  /// Calls `body(task, member)` for each task below `count`; `member` is below `size()`.
  /// Each member starts on its own run of neighbouring tasks, so that loops over the same data find
  /// it in the same cache, and then helps the others. Rethrows the first exception.
  /// The tasks take about `cycles` in all, which decides how many threads are worth waking.
  void for_each(int64_t count, double cycles, FunctionRef<void(int64_t, int)> body);
  /// Does that for tasks that are each worth a thread.
  void for_each(int64_t count, FunctionRef<void(int64_t, int)> body) {
    for_each(count, HUGE_VAL, body);
  }

  /// Calls `body(begin, end)` on ranges that cover `count` items, each costing about
  /// `cycles_per_item`. Work too small to repay waking a thread stays on the caller.
  void for_ranges(int64_t count, double cycles_per_item, FunctionRef<void(int64_t, int64_t)> body);

  /// Returns how many threads of a team of `size` take part in work of this many cycles.
  static int threads_for(double cycles, int size);

  /// Returns the work for which it is `threads`.
  static double cycles_for(int threads);

  /// Returns where one of `members` equal runs of tasks starts.
  static int64_t first_task(int64_t count, int64_t member, int64_t members) {
    return count / members * member + count % members * member / members;
  }

  /// A member stops looking for others to help once it has found this many that need none.
  static constexpr size_t kMaxMisses = 4;

 private:
  struct Members;

  int size_;
  std::function<void()> checkpoint_;
  std::unique_ptr<Members> members_;  ///< The first loop that needs workers makes this.
};

}  // namespace onward
