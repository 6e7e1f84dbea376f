#include "frontend/background.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/system/per_process.h"
#include "base/system/thread_pool.h"

namespace onward::frontend {
namespace {

constexpr std::chrono::milliseconds kPollPeriod(100);

class Queue {
 public:
  void add(std::function<void()>&& work) {
    const std::lock_guard lock(mutex_);
    if (is_closed_)
      fail(ErrorCode::kFail, "cannot start an asynchronous run, because the program is exiting");
    if (unfinished_ >= threads_ && threads_ < most_threads_) start_thread();
    waiting_.push_back(std::move(work));
    ++unfinished_;
    has_work_.notify_one();
  }

  /// Refuses further work, and says whether all the rest has finished within this time.
  bool close(std::chrono::milliseconds limit) {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    return is_idle_.wait_for(lock, limit, [&] { return unfinished_ == 0; });
  }

 private:
  void start_thread() {
    try {
      std::thread([this] { serve(); }).detach();
      ++threads_;
    } catch (const std::system_error& error) {
      if (threads_ > 0) return;  // Fewer threads will do.
      fail(ErrorCode::kFail, "cannot start a thread for an asynchronous run: {}", error.what());
    }
  }

  [[noreturn]] void serve() {
    for (;;) {
      take()();
      const std::lock_guard lock(mutex_);
      if (--unfinished_ == 0) is_idle_.notify_all();
    }
  }

  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [&] { return !waiting_.empty(); });
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    return work;
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  std::deque<std::function<void()>> waiting_;
  /// This counts the work that is waiting, and the work that is running.
  int unfinished_ = 0;
  int threads_ = 0;
  /// With at least two, one long run does not hold up all the others.
  int most_threads_ = std::max(default_thread_count(), 2);
  bool is_closed_ = false;
};

}  // namespace

void run_in_background(std::function<void()> work) { per_process<Queue>().add(std::move(work)); }

void finish_background_work(const std::function<void()>& poll) {
  while (!per_process<Queue>().close(kPollPeriod)) poll();
}

}  // namespace onward::frontend
