// The threads of the pool, and how teams share them. Only thread_pool.cpp uses this.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/function_ref.h"

namespace onward {

class alignas(64) Worker {
 public:
  /// A Job is called with the worker's place in its team.
  using Job = FunctionRef<void(int)>;

  Worker();

  /// Offers a job to some workers, whose places count from 1. It must last until each has
  /// `finish`ed.
  static void offer(std::span<Worker* const> workers, const Job& job);

  /// Takes the offer back unless the worker has taken it, so that a sleeper delays nobody. Returns
  /// whether it did.
  bool withdraw();
  void finish() const;

 private:
  enum class State : uint8_t { kIdle, kOffered, kWorking };

  [[noreturn]] void serve();
  void await_offer();

  std::atomic<State> state_ = State::kIdle;
  std::atomic<bool> sleeping_ = false;
  int member_ = 0;
  const Job* job_ = nullptr;
  std::mutex mutex_;
  std::condition_variable wake_;
};

/// Divides threads among teams of these sizes. They get equal shares, except that none gets more
/// than its size, or less than the one thread that it has of its own.
std::vector<int> fair_shares(std::span<const int> sizes, int threads);

class Pool;

/// A Crew is the workers that one team has borrowed from the process's pool.
class Crew {
 public:
  explicit Crew(int size);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Returns up to `wanted` workers. It first gives back any that are beyond its share.
  std::span<Worker* const> muster(int wanted);

 private:
  friend class Pool;

  Pool& pool_;
  int size_;
  /// This counts workers. The pool changes it as other crews come and go.
  std::atomic<int> share_ = 0;
  std::vector<Worker*> workers_;
};

}  // namespace onward
