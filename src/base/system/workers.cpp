#include "base/system/workers.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <system_error>
#include <thread>

#include "base/system/os.h"
#include "base/system/per_process.h"

namespace onward {
namespace {

/// A worker polls this long for its next loop before it sleeps. Waking takes about 50 µs, so this
/// bridges the serial stretches within a run and the gap between back-to-back runs, and no more.
constexpr auto kSpinTime = std::chrono::microseconds(500);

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

}  // namespace

Worker::Worker() {
  std::thread([this] { serve(); }).detach();
}

void Worker::offer(std::span<Worker* const> workers, const Job& job) {
  int member = 0;
  for (Worker* worker : workers) {
    worker->job_ = &job;
    worker->member_ = ++member;
  }
  // Those plain stores have fetched all the workers' cache lines at once, so these find most of
  // them.
  for (Worker* worker : workers) {
    worker->state_ = State::kOffered;
    if (!worker->sleeping_) continue;
    const std::lock_guard lock(worker->mutex_);
    worker->wake_.notify_one();
  }
}

bool Worker::withdraw() {
  State expected = State::kOffered;
  return state_ == expected && state_.compare_exchange_strong(expected, State::kIdle);
}

void Worker::finish() const {
  while (!poll([&] { return state_ == State::kIdle; })) std::this_thread::yield();
}

void Worker::serve() {
  for (;;) {
    await_offer();
    State expected = State::kOffered;
    if (!state_.compare_exchange_strong(expected, State::kWorking)) continue;
    (*job_)(member_);
    state_ = State::kIdle;
  }
}

void Worker::await_offer() {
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

std::vector<int> fair_shares(std::span<const int> sizes, int threads) {
  std::vector<size_t> smallest_first(sizes.size());
  std::iota(smallest_first.begin(), smallest_first.end(), 0);
  std::ranges::sort(smallest_first, {}, [&](size_t i) { return std::pair(sizes[i], i); });
  std::vector<int> shares(sizes.size());
  auto waiting = static_cast<int>(sizes.size());
  for (const size_t i : smallest_first)
    threads -= shares[i] = std::clamp(threads / waiting--, 1, sizes[i]);
  return shares;
}

/// The pool grows to the size of the largest team, or of the machine.
class Pool {
 public:
  void join(Crew& crew) {
    const std::lock_guard lock(mutex_);
    crews_.push_back(&crew);
    divide();
  }

  void leave(Crew& crew) {
    const std::lock_guard lock(mutex_);
    std::erase(crews_, &crew);
    take_back(crew, 0);
    divide();
  }

  /// Brings a crew to `count` workers, or as near as those that are free allow.
  void resize(Crew& crew, size_t count) {
    const std::lock_guard lock(mutex_);
    take_back(crew, count);
    while (crew.workers_.size() < count &&
           (!free_.empty() || (std::ssize(workers_) + 1 < threads_ && hire()))) {
      crew.workers_.push_back(free_.back());
      free_.pop_back();
    }
  }

 private:
  void take_back(Crew& crew, size_t kept) {
    for (; crew.workers_.size() > kept; crew.workers_.pop_back())
      free_.push_back(crew.workers_.back());
  }

  void divide() {
    std::vector<int> sizes;
    threads_ = cores_;
    for (const Crew* crew : crews_) threads_ = std::max(threads_, sizes.emplace_back(crew->size_));
    const std::vector<int> shares = fair_shares(sizes, threads_);
    for (size_t i = 0; i < crews_.size(); ++i)
      crews_[i]->share_.store(shares[i] - 1, std::memory_order_relaxed);
  }

  bool hire() {
    try {
      free_.push_back(workers_.emplace_back(std::make_unique<Worker>()).get());
      return true;
    } catch (const std::system_error&) {
      return false;  // The OS allows no more threads. Fewer will do.
    }
  }

  int cores_ = os::usable_cores();
  /// The teams that are at work divide this many, their own threads among them.
  int threads_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> free_;
  std::vector<Crew*> crews_;
};

Crew::Crew(int size) : pool_(per_process<Pool>()), size_(size) { pool_.join(*this); }

Crew::~Crew() { pool_.leave(*this); }

std::span<Worker* const> Crew::muster(int wanted) {
  const int share = share_.load(std::memory_order_relaxed);
  const int needed = std::min(wanted, share);
  if (std::ssize(workers_) > share) pool_.resize(*this, share);
  if (std::ssize(workers_) < needed) pool_.resize(*this, needed);
  return std::span(workers_).first(std::min<size_t>(needed, workers_.size()));
}

}  // namespace onward
