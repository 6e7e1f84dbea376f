#pragma once

#include <mutex>

#include "training/trainer/trainer.h"

namespace onward::training {

/// An operator or a signal handler that called back into the trainer would wait for itself.
class Trainer::Turn {
 public:
  /// `call` names it to other ranks, if they take part.
  explicit Turn(const Trainer& trainer, std::string_view call = {}, const RunOptions& options = {})
      : trainer_(trainer) {
    trainer.mutex_.require_usable();
    if (trainer.holder_ == std::this_thread::get_id()) {
      fail(ErrorCode::kFail, "the trainer is in the middle of a step; call it once that has ended");
    }
    lock_ = std::unique_lock(trainer.mutex_);
    if (!call.empty() && trainer.settings_.parallel) {
      job_lock_ = std::unique_lock(job_mutex());
      const std::string which = trainer.number_ > 1 ? text(" of trainer {}", trainer.number_) : "";
      call_.emplace(*trainer.job_, text("{}{}", call, which), trainer.settings_.parallel->timeout,
                    options);
    }
    trainer.holder_ = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { trainer_.holder_ = std::thread::id(); }

 private:
  /// All parallel trainers share the process's job, and its own lock would hang a forked child.
  static ForkAwareMutex& job_mutex() {
    static ForkAwareMutex mutex;
    return mutex;
  }

  const Trainer& trainer_;
  std::unique_lock<ForkAwareMutex> lock_;
  std::unique_lock<ForkAwareMutex> job_lock_;
  std::optional<Job::Call> call_;
};

}  // namespace onward::training
