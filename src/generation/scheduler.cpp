#include "generation/scheduler.h"

#include <algorithm>

namespace onward::generation {
namespace {

/// While some jobs are decoding, steps are shorter, so that their tokens keep coming.
constexpr int64_t kMixedStepTokens = 192;
/// With fewer tokens than this, a step mostly waits for the weights, and drafts cost little. A job
/// that lacks no more than this counts as decoding.
constexpr int64_t kCheapTokens = 16;

}  // namespace

EngineStatistics Scheduler::statistics() const {
  EngineStatistics all = totals_;
  all.running = std::ranges::count_if(
      active_, [](const auto& job) { return job->cursor_ && job->cursor_->holds_cache(); });
  all.waiting = std::ssize(active_) - all.running;
  all.cache = decoder_->usage();
  return all;
}

void Scheduler::add(std::shared_ptr<Job> job) {
  std::erase(paused_, job);
  if (!job->cursor_) job->cursor_ = decoder_->open();
  active_.push_back(std::move(job));
}

void Scheduler::end(Job& job, std::exception_ptr error) {
  job.error_ = std::move(error);
  job.cursor_.reset();
  leaving_.push_back(&job);
  ++totals_.milestones;
}

void Scheduler::sweep() {
  for (const auto& job : active_) {
    if (job->is_closed_ && job->cursor_) end(*job);
  }
  std::erase_if(active_, [&](const auto& job) {
    if (std::ranges::count(leaving_, job.get()) == 0) return false;
    if (job->cursor_) paused_.push_back(job);
    job->is_active_ = false;
    return true;
  });
  leaving_.clear();
  std::erase_if(paused_, [](const auto& job) {
    if (job->is_closed_) job->cursor_.reset();
    return !job->cursor_;
  });
}

void Scheduler::step(const RunOptions& options) {
  const std::vector<Job*> jobs = share_tokens(reserve_caches());
  if (jobs.empty()) return;
  ++totals_.steps;
  try {
    run(jobs, options);
  } catch (...) {
    // Some of the jobs may have been computed before the interruption.
    for (Job* job : jobs) answer(*job);
    throw;
  }
  for (Job* job : jobs) answer(*job);
}

std::vector<Job*> Scheduler::reserve_caches() {
  const int64_t count = std::ssize(active_);
  const int64_t spare = decoder_->can_speculate() && count > 0 ? kCheapTokens / count - 1 : 0;
  std::vector<Job*> ready;
  bool admits = true;
  // A job takes no cache until its prompt is nearly due. A long prompt counts as a short one here,
  // so that it does not keep all others out.
  int64_t queued = 0;
  for (size_t i = 0; i < active_.size(); ++i) {
    Job& job = *active_[i];
    admits = admits && std::ssize(ready) < kMostRunning && queued < kStepTokens;
    if (!admits && !job.cursor_->holds_cache()) continue;
    try {
      if (!std::exchange(job.has_query_, true))
        job.cursor_->aim(job.query(std::max<int64_t>(spare, 0)));
      if (!make_room(i, ready.empty())) {
        admits = false;
        continue;
      }
    } catch (...) {
      end(job, std::current_exception());
      continue;
    }
    ready.push_back(&job);
    queued += std::min(job.cursor_->missing(), kStepTokens / 4);
  }
  return ready;
}

bool Scheduler::make_room(size_t place, bool is_oldest) {
  Cursor& own = *active_[place]->cursor_;
  const auto holds_cache = [](const auto& job) { return job->cursor_->holds_cache(); };
  while (!own.reserve()) {
    const auto paused = std::ranges::find_if(paused_, holds_cache);
    const auto end = active_.rend() - static_cast<ptrdiff_t>(place) - 1;
    const auto youngest = std::find_if(active_.rbegin(), end, holds_cache);
    if (paused == paused_.end() && youngest == end) {
      own.release();
      if (!is_oldest) return false;
      fail(ErrorCode::kFail,
           "the request does not fit the cache even alone; that may take {} bytes, if the machine "
           "has them. Ask for fewer tokens or sequences, or raise the cache's size",
           decoder_->usage().limit);
    }
    (paused != paused_.end() ? *paused : *youngest)->cursor_->release();
    ++totals_.preemptions;
  }
  return true;
}

/// Decoding comes first. Short prompts then share half of what is left, so that they need not wait
/// behind a long one, and the rest goes to the oldest prompts.
std::vector<Job*> Scheduler::share_tokens(const std::vector<Job*>& ready) {
  std::vector<Job*> jobs;
  std::vector<Job*> prompts;
  int64_t taken = 0;
  const auto schedule = [&](Job* job, int64_t budget) {
    taken += job->cursor_->schedule(budget);
    jobs.push_back(job);
  };
  bool is_mixed = false;
  for (Job* job : ready) {
    const bool decodes = job->has_answer_ && job->cursor_->missing() <= kCheapTokens;
    decodes ? schedule(job, INT32_MAX) : prompts.push_back(job);
    is_mixed = is_mixed || decodes;
  }
  const int64_t limit = std::max(is_mixed ? kMixedStepTokens : kStepTokens, 2 * taken);
  const int64_t half = (limit + taken) / 2;
  std::erase_if(prompts, [&](Job* job) {
    const bool is_short = taken + job->cursor_->missing() <= half;
    if (is_short) schedule(job, half - taken);
    return is_short;
  });
  for (Job* job : prompts) {
    if (taken < limit) schedule(job, limit - taken);
  }
  totals_.computed_tokens += taken;
  return jobs;
}

void Scheduler::run(std::span<Job* const> jobs, const RunOptions& options) {
  std::vector<Cursor*> cursors;
  for (const Job* job : jobs) cursors.push_back(job->cursor_.get());
  bool is_interrupted = false;
  RunOptions own = options;
  if (options.poll) {
    own.poll = [&] {
      is_interrupted = true;
      options.poll();
      is_interrupted = false;
    };
  }
  try {
    decoder_->run(cursors, own);
  } catch (...) {
    if (is_interrupted || (options.terminate != nullptr && *options.terminate)) throw;
    if (jobs.size() == 1) return end(*jobs[0], std::current_exception());
    // Only the job that causes the error may fail.
    for (size_t i = 0; i < jobs.size(); ++i) run(jobs.subspan(i, 1), options);
  }
}

void Scheduler::answer(Job& job) {
  const std::optional<Tensor> logits = job.cursor_ ? job.cursor_->take_logits() : std::nullopt;
  if (!logits) return;
  job.has_query_ = false;
  if (!std::exchange(job.has_answer_, true)) ++totals_.milestones;
  try {
    const Job::Next next = job.receive(*logits, *job.cursor_);
    if (next == Job::Next::kEnd) end(job);
    if (next == Job::Next::kPause) leaving_.push_back(&job);
  } catch (...) {
    end(job, std::current_exception());
  }
}

}  // namespace onward::generation
