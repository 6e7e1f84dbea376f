#pragma once

#include <atomic>

#include "base/error.h"
#include "base/system/os.h"

namespace onward::training {

/// A ForkAwareMutex is a mutex for work that lasts too long for a fork to wait for it, as it does
/// for a `Mutex`. If it was held when the process forked, what it guards may be half changed in the
/// child, and nobody there will release it. So locking it there throws.
class ForkAwareMutex {
 public:
  void lock() {
    for (int32_t holder = kFree; !process_.compare_exchange_strong(holder, own()); holder = kFree) {
      require_usable();
      process_.wait(holder);
    }
  }

  void unlock() {
    process_ = kFree;
    process_.notify_one();
  }

  void require_usable() const {
    if (const int32_t holder = process_; holder != kFree && holder != own()) {
      fail(ErrorCode::kFail,
           "this process was forked while another thread was in a trainer's call, so the state may "
           "be half changed; fork between calls, or make a new trainer from a checkpoint");
    }
  }

 private:
  static constexpr int32_t kFree = 0;
  static int32_t own() { return static_cast<int32_t>(os::process_id()); }

  /// This is the process of the thread that holds it.
  std::atomic<int32_t> process_ = kFree;
};

}  // namespace onward::training
