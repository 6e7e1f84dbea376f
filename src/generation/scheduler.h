// Continuous batching: which requests hold cache, and whose tokens go into each step.
#pragma once

#include <atomic>
#include <exception>

#include "generation/decoders/decoder.h"

namespace onward::generation {

/// A Job asks the scheduler for logits, again and again. Its virtual functions are called by
/// whichever thread runs the step, and what they throw fails that job alone.
class Job {
 public:
  enum class Next : uint8_t {
    kQuery,
    /// It keeps its cache until the room is needed, and may be submitted again.
    kPause,
    kEnd,
  };

  virtual ~Job() = default;

  /// The query may have `spare` more tokens than it needs, at little cost to other jobs.
  virtual Query query(int64_t spare) = 0;
  virtual Next receive(const Tensor& logits, const Cursor& cursor) = 0;

  // Any thread may call these.

  /// Returns whether it has been submitted, and has not paused or ended since.
  bool is_active() const { return is_active_; }
  /// Throws what made it fail, if something did.
  void rethrow() const {
    if (!is_active_ && error_) std::rethrow_exception(error_);
  }

 private:
  friend class Engine;
  friend class Scheduler;

  std::atomic<bool> is_active_ = false;
  std::atomic<bool> is_closed_ = false;
  std::exception_ptr error_;
  std::unique_ptr<Cursor> cursor_;
  bool has_query_ = false;
  bool has_answer_ = false;
};

struct EngineStatistics {
  /// These count the active jobs with a share of the cache, and those without.
  int64_t running = 0;
  int64_t waiting = 0;
  CacheUsage cache = {};
  // These are totals since the model was loaded.
  int64_t steps = 0;
  int64_t computed_tokens = 0;
  int64_t preemptions = 0;
  /// Counts the times that a job got its first logits, or ended.
  int64_t milestones = 0;
};

/// Jobs get cache in the order of their arrival. When it runs out, the youngest are preempted and
/// wait, so the oldest always has the whole cache if it needs that. A Scheduler serves one thread
/// at a time.
class Scheduler {
 public:
  /// This many jobs run at once. More would only lengthen the steps.
  static constexpr int64_t kMostRunning = 64;
  /// A step takes about this many tokens at most. That bounds the activations' memory, and makes
  /// reading the weights a small part of a step.
  static constexpr int64_t kStepTokens = 512;

  explicit Scheduler(std::unique_ptr<Decoder> decoder) : decoder_(std::move(decoder)) {}

  const Decoder& decoder() const { return *decoder_; }
  EngineStatistics statistics() const;

  void add(std::shared_ptr<Job> job);
  /// Lets go of the jobs that are closed, and of their cache.
  void sweep();
  /// Runs the model once. It throws only if `options` stop it, and then loses nothing.
  void step(const RunOptions& options);

 private:
  std::vector<Job*> reserve_caches();
  bool make_room(size_t place, bool is_oldest);
  std::vector<Job*> share_tokens(const std::vector<Job*>& ready);
  void run(std::span<Job* const> jobs, const RunOptions& options);
  void answer(Job& job);
  void end(Job& job, std::exception_ptr error = nullptr);

  std::unique_ptr<Decoder> decoder_;
  /// The oldest comes first in both. A job that has ended has no cursor, and leaves at the sweep.
  std::vector<std::shared_ptr<Job>> active_;
  std::vector<std::shared_ptr<Job>> paused_;
  /// These have paused or ended in this step, and hear of it at the sweep.
  std::vector<Job*> leaving_;
  EngineStatistics totals_;
};

}  // namespace onward::generation
