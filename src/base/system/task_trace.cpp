#include "base/system/task_trace.h"

#include <chrono>
#include <utility>

#include "base/system/thread_pool.h"

namespace onward {
namespace {

thread_local TaskTrace* current_trace = nullptr;

}  // namespace

TaskTrace::TaskTrace() : outer_(std::exchange(current_trace, this)) {}
TaskTrace::~TaskTrace() { current_trace = outer_; }

TaskTrace* TaskTrace::current() { return current_trace; }

void TaskTrace::run(int64_t count, int members, FunctionRef<void(int64_t, int)> body) {
  using Clock = std::chrono::steady_clock;
  Loop loop = {members, std::vector<double>(count)};
  auto start = Clock::now();
  for (int member = 0; member < members; ++member) {
    for (int64_t task = Team::first_task(count, member, members);
         task < Team::first_task(count, member + 1, members); ++task) {
      body(task, member);
      const auto end = Clock::now();
      loop.seconds[task] = std::chrono::duration<double>(end - std::exchange(start, end)).count();
    }
  }
  loops.push_back(std::move(loop));
}

}  // namespace onward
