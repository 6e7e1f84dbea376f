#include "base/system/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/shape.h"
#include "base/system/os.h"
#include "base/system/per_process.h"
#include "base/system/subnormals.h"

namespace onward {
namespace {

/// A worker polls this long for its next loop before it sleeps. Waking takes about 50 µs, so this
/// bridges the serial stretches within a run and the gap between back-to-back runs, and no more.
constexpr auto kSpinTime = std::chrono::microseconds(500);

/// Handing out a loop and collecting it moves a few cache lines between cores, and its data
/// follows.
constexpr double kSharingCycles = 12'000;

/// Longer work is cut up even for one thread, so that it can be stopped.
constexpr double kCheckpointCycles = 1e8;

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Polls `done` for a few microseconds.
template <class Done>
bool poll(const Done& done) {
  for (int i = 0; i < 256; ++i) {
    if (done()) return true;
    pause();
  }
  return false;
}

struct alignas(64) TaskRange {
  std::atomic<int64_t> next;
  int64_t end;
};

struct Loop {
  FunctionRef<void(int64_t, int)> body;
  const std::function<void()>& checkpoint;
  TaskRange* ranges;
  int members;
  /// Workers compute in the caller's mode, so that a result does not depend on who computed it.
  bool flushes = flushes_subnormals();
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;

  void work(int member) noexcept {
    try {
      for (int i = 0; i < members; ++i) {
        TaskRange& range = ranges[(member + i) % members];
        while (!failed.load(std::memory_order_relaxed)) {
          const int64_t task = range.next.fetch_add(1, std::memory_order_relaxed);
          if (task >= range.end) break;
          if (member == 0 && checkpoint) checkpoint();
          body(task, member);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

class alignas(64) Worker {
 public:
  Worker() {
    std::thread([this] { serve(); }).detach();
  }

  void offer(Loop& loop, int member) {
    loop_ = &loop;
    member_ = member;
    state_ = State::kOffered;
    if (sleeping_) {
      const std::lock_guard lock(mutex_);
      wake_.notify_one();
    }
  }

  /// Withdraws the offer if the worker has not taken it, so that a sleeper delays nobody.
  void finish() {
    State expected = State::kOffered;
    if (state_.compare_exchange_strong(expected, State::kIdle)) return;
    while (!poll([&] { return state_ == State::kIdle; })) std::this_thread::yield();
  }

 private:
  enum class State : uint8_t { kIdle, kOffered, kWorking };

  [[noreturn]] void serve() {
    for (;;) {
      await_offer();
      State expected = State::kOffered;
      if (!state_.compare_exchange_strong(expected, State::kWorking)) continue;
      const SubnormalScope subnormals(loop_->flushes);
      loop_->work(member_);
      state_ = State::kIdle;
    }
  }

  void await_offer() {
    const auto offered = [&] { return state_ == State::kOffered; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      if (poll(offered)) return;
      std::this_thread::yield();  // The caller may be waiting for this very core.
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    sleeping_ = true;
    if (!offered()) wake_.wait(lock);  // Even a withdrawn offer means that more are coming.
    sleeping_ = false;
  }

  std::atomic<State> state_ = State::kIdle;
  std::atomic<bool> sleeping_ = false;
  int member_ = 0;
  Loop* loop_ = nullptr;
  std::mutex mutex_;
  std::condition_variable wake_;
};

/// The pool grows to the size of the largest team, or of the machine.
class Pool {
 public:
  /// Adds to `team` until it has `wanted` workers or none is free.
  void lend(std::vector<Worker*>& team, size_t wanted) {
    const std::lock_guard lock(mutex_);
    const size_t capacity = std::max<size_t>(wanted, cores_ - 1);
    while (team.size() < wanted && (!free_.empty() || workers_.size() < capacity)) {
      if (free_.empty() && !hire()) return;
      team.push_back(free_.back());
      free_.pop_back();
    }
  }

  void take_back(const std::vector<Worker*>& team) {
    const std::lock_guard lock(mutex_);
    free_.insert(free_.end(), team.rbegin(), team.rend());
  }

 private:
  bool hire() {
    try {
      free_.push_back(workers_.emplace_back(std::make_unique<Worker>()).get());
      return true;
    } catch (const std::system_error&) {
      return false;  // The OS allows no more threads. Fewer will do.
    }
  }

  size_t cores_ = default_thread_count();
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> free_;
};

}  // namespace

int default_thread_count() { return os::usable_cores(); }

struct Team::Crew {
  explicit Crew(int size) : ranges(size) {}

  Pool& pool = per_process<Pool>();
  std::vector<Worker*> workers;
  std::vector<TaskRange> ranges;
};

Team::Team(int size) : size_(std::max(size, 1)) {}

Team::~Team() {
  if (crew_) crew_->pool.take_back(crew_->workers);
}

void Team::for_each(int64_t count, FunctionRef<void(int64_t, int)> body) {
  if (size_ == 1 || count <= 1) {
    for (int64_t task = 0; task < count; ++task) {
      if (task > 0 && checkpoint_) checkpoint_();
      body(task, 0);
    }
    return;
  }
  if (!crew_) crew_ = std::make_unique<Crew>(size_);
  auto& workers = crew_->workers;
  if (std::ssize(workers) < size_ - 1) crew_->pool.lend(workers, size_ - 1);

  const int members = static_cast<int>(std::min(count, std::ssize(workers) + 1));
  for (int i = 0; i < members; ++i) {
    crew_->ranges[i].next.store(count * i / members, std::memory_order_relaxed);
    crew_->ranges[i].end = count * (i + 1) / members;
  }
  Loop loop{body, checkpoint_, crew_->ranges.data(), members};
  for (int i = 1; i < members; ++i) workers[i - 1]->offer(loop, i);
  loop.work(0);
  for (int i = 1; i < members; ++i) workers[i - 1]->finish();
  if (loop.error) std::rethrow_exception(loop.error);
}

void Team::for_ranges(int64_t count, double cycles_per_item,
                      FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double cycles = static_cast<double>(count) * cycles_per_item;
  if (!is_worth_sharing(cycles) || (size_ == 1 && cycles < kCheckpointCycles))
    return body(0, count);
  // Each member gets several ranges, so that one who starts late can be helped.
  const auto each = static_cast<int64_t>(std::clamp(cycles / kSharingCycles / size_, 1.0, 4.0));
  const auto for_checkpoints = static_cast<int64_t>(std::min(cycles / kCheckpointCycles, 1e6));
  const int64_t length = ceil_div(count, std::max(each * size_, for_checkpoints));
  for_each(ceil_div(count, length),
           [&](int64_t task, int) { body(task * length, std::min(count, (task + 1) * length)); });
}

bool Team::is_worth_sharing(double cycles) { return cycles >= kSharingCycles; }

}  // namespace onward
