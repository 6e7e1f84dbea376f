// One stage's way through the micro-batches of a batch.
#pragma once

#include "training/parallel/buckets.h"
#include "training/parallel/micro_batches.h"
#include "training/parallel/stage_steps.h"

namespace onward::training {

/// It runs forward until the last stage can have begun, and then one forward, one backward. So of N
/// stages, stage s holds at most N - s micro-batches.
class Schedule {
 public:
  struct Context {
    Job& job;
    const Layout& layout;
    Buckets& buckets;
    State& state;
  };

  /// There are controls for each micro-batch. The buckets are summed in a pass that ends a step.
  Schedule(const Context& context, const StageSteps& steps, const std::vector<MicroBatch>& batches,
           std::vector<Controls> controls, RunOptions options);

  void run();

  /// On the last stage, returns each result's value in each micro-batch.
  const std::vector<std::vector<Datum>>& results() const { return results_; }
  /// Does the same for this stage's moments.
  const std::vector<std::vector<Datum>>& moments() const { return moments_; }
  /// Returns how long this stage computed.
  Profile::Clock::duration busy_time() const { return busy_time_; }
  size_t most_held() const { return most_held_; }

  /// Gives all stages what the last one has.
  std::vector<Datum> spread(std::vector<Datum> values);

 private:
  void forward(size_t index);
  void backward(size_t index);
  std::vector<Datum> compute(const Session& session, std::string_view pass, size_t index,
                             const NamedFeeds& feeds);
  void send(std::span<const Datum> values, int to, int tag);
  void finish_sends();

  Context context_;
  const StageSteps& steps_;
  const std::vector<MicroBatch>& batches_;
  std::vector<Controls> controls_;
  RunOptions options_;
  int rank_;
  bool is_first_;
  /// This many stages follow this one.
  int later_;
  /// Holds each parameter's part of its bucket.
  NamedFeeds sums_;
  /// Holds what the micro-batches that wait for their backward pass have received and kept.
  std::list<NamedFeeds> held_;
  std::vector<Pending> sends_;
  std::vector<std::vector<Datum>> results_;
  std::vector<std::vector<Datum>> moments_;
  Profile::Clock::duration busy_time_ = {};
  size_t most_held_ = 0;
};

}  // namespace onward::training
