#pragma once

#include <mutex>

namespace onward {

/// A Mutex is free in the child of a fork, whatever the parent's other threads were doing: a fork
/// waits until it can take them all. So hold one briefly, and meanwhile neither lock, make nor
/// destroy another.
class Mutex {
 public:
  Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

}  // namespace onward
