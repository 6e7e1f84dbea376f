#include "base/system/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/shape.h"
#include "base/system/os.h"
#include "base/system/subnormals.h"
#include "base/system/task_trace.h"
#include "base/system/workers.h"

namespace onward {
namespace {

/// Handing a loop to a thread and collecting it moves a few cache lines between cores, and the data
/// follows. A thread must get this much work to repay that.
constexpr double kCyclesPerThread = 6'000;
/// Longer work is cut up even for one thread, so that it can be stopped.
constexpr double kCheckpointCycles = 1e8;

struct alignas(64) TaskRange {
  std::atomic<int64_t> next;
  int64_t end;
};

struct Loop {
  FunctionRef<void(int64_t, int)> body;
  const std::function<void()>& checkpoint;
  std::span<TaskRange> ranges;
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;

  /// Runs what is left of one member's tasks, and returns whether there were any.
  bool drain(size_t owner, int member) noexcept {
    TaskRange& range = ranges[owner];
    bool has_worked = false;
    try {
      // Looking first leaves a finished range's cache line shared.
      while (range.next.load(std::memory_order_relaxed) < range.end &&
             !failed.load(std::memory_order_relaxed)) {
        const int64_t task = range.next.fetch_add(1, std::memory_order_relaxed);
        if (task >= range.end) break;
        if (member == 0 && checkpoint) checkpoint();
        body(task, member);
        has_worked = true;
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
    return has_worked;
  }

  void work(int member) noexcept {
    drain(member, member);
    for (size_t i = 1, misses = 0; i < ranges.size() && misses < Team::kMaxMisses; ++i)
      misses += drain((member + i) % ranges.size(), member) ? 0 : 1;
  }
};

}  // namespace

int default_thread_count() { return os::usable_cores(); }

struct Team::Members {
  explicit Members(int size) : crew(size), ranges(size) {}

  Crew crew;
  std::vector<TaskRange> ranges;
};

Team::Team(int size) : size_(std::max(size, 1)) {}
Team::~Team() = default;

int Team::threads_for(double cycles, int size) {
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, std::max(size, 1)));
}

double Team::cycles_for(int threads) { return threads * kCyclesPerThread; }

void Team::for_each(int64_t count, double cycles, FunctionRef<void(int64_t, int)> body) {
  const auto wanted = static_cast<int>(std::min<int64_t>(count, threads_for(cycles, size_)));
  if (wanted <= 1) {
    for (int64_t task = 0; task < count; ++task) {
      if (task > 0 && checkpoint_) checkpoint_();
      body(task, 0);
    }
    return;
  }
  if (TaskTrace* trace = TaskTrace::current()) return trace->run(count, wanted, body);
  if (!members_) members_ = std::make_unique<Members>(size_);
  const auto workers = members_->crew.muster(wanted - 1);
  const int64_t members = std::ssize(workers) + 1;
  Loop loop{body, checkpoint_, std::span(members_->ranges).first(members)};
  for (int i = 0; i < members; ++i) {
    loop.ranges[i].next.store(first_task(count, i, members), std::memory_order_relaxed);
    loop.ranges[i].end = first_task(count, i + 1, members);
  }
  // Workers compute in the caller's mode, so that a result does not depend on who computed it.
  const auto help = [&, flushes = flushes_subnormals()](int member) {
    const SubnormalScope subnormals(flushes);
    loop.work(member);
  };
  const Worker::Job job = help;
  Worker::offer(workers, job);
  loop.work(0);
  // A worker that has started finishes its own tasks. Those of the others fall to this thread.
  for (size_t i = 0; i < workers.size(); ++i) {
    if (workers[i]->withdraw()) loop.drain(i + 1, 0);
  }
  for (const Worker* worker : workers) worker->finish();
  if (loop.error) std::rethrow_exception(loop.error);
}

void Team::for_ranges(int64_t count, double cycles_per_item,
                      FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double cycles = static_cast<double>(count) * cycles_per_item;
  const int threads = threads_for(cycles, size_);
  if (threads == 1 && cycles < kCheckpointCycles) return body(0, count);
  // Each member gets several ranges, so that one who starts late can be helped.
  const auto each =
      static_cast<int64_t>(std::clamp(cycles / (2 * kCyclesPerThread) / threads, 1.0, 4.0));
  const auto for_checkpoints = static_cast<int64_t>(std::min(cycles / kCheckpointCycles, 1e6));
  const int64_t ranges = std::min(count, std::max(each * threads, for_checkpoints));
  for_each(ranges, cycles, [&](int64_t task, int) {
    body(first_task(count, task, ranges), first_task(count, task + 1, ranges));
  });
}

}  // namespace onward
