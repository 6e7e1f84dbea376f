// A language model with its cache and scheduler, shared by all the threads that generate with it.
#pragma once

#include <condition_variable>
#include <thread>

#include "base/system/mutex.h"
#include "generation/scheduler.h"
#include "generation/search/search.h"

namespace onward::generation {

/// An Engine has no thread of its own. A thread that waits for its job runs the steps, for all
/// jobs, unless another thread is doing so already.
class Engine {
 public:
  explicit Engine(LanguageModel model);

  const LanguageModel& model() const { return model_; }
  /// Returns the model's context length, or less if the cache cannot hold that many tokens.
  int64_t context_length() const { return context_length_; }

  /// Throws if the options do not suit the model.
  std::shared_ptr<const SearchRules> make_rules(SearchOptions options, StopMatcher matcher,
                                                Guide guide) const;
  /// Throws unless a prompt may have this many tokens.
  void check_length(int64_t length, const SearchRules& rules, bool is_encoders) const;

  /// The job must not be active.
  void submit(std::shared_ptr<Job> job);
  /// Ends the job and frees its cache, at once or after the step that is running.
  void close(Job& job);

  /// Runs steps until `is_enough` holds, or no job is active. It is called under a lock.
  void run_until(FunctionRef<bool()> is_enough, const RunOptions& options = {});
  /// Runs steps for about this long, and at least one, but returns as soon as a job has its first
  /// token or has ended. Returns whether any job is still active.
  bool run_for(std::chrono::duration<double> time, const RunOptions& options = {});

  EngineStatistics statistics();

 private:
  class Turn;

  bool has_work() const { return !submitted_.empty() || latest_.running + latest_.waiting > 0; }
  void wait_for_step(std::unique_lock<Mutex>& lock, const RunOptions& options);

  LanguageModel model_;
  Scheduler scheduler_;
  int64_t context_length_;

  Mutex mutex_;
  std::condition_variable_any turn_ended_;
  // The mutex guards the rest.

  /// This thread is using the scheduler, in that process.
  std::optional<std::pair<std::thread::id, int64_t>> holder_;
  std::vector<std::shared_ptr<Job>> submitted_;
  /// These are from the end of the latest turn.
  EngineStatistics latest_;
};

}  // namespace onward::generation
