#include "generation/engine.h"

#include "base/system/os.h"
#include "generation/decoders/contiguous_decoder.h"
#include "generation/decoders/paged_decoder.h"

namespace onward::generation {

/// A Turn is one thread's use of the scheduler, during which the mutex is unlocked.
class Engine::Turn {
 public:
  Turn(Engine& engine, std::unique_lock<Mutex>& lock) : engine_(engine), lock_(lock) {
    engine.holder_ = {std::this_thread::get_id(), os::process_id()};
    std::vector<std::shared_ptr<Job>> jobs = std::exchange(engine.submitted_, {});
    engine.latest_.waiting += std::ssize(jobs);
    lock.unlock();
    for (auto& job : jobs) engine.scheduler_.add(std::move(job));
    engine.scheduler_.sweep();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    engine_.scheduler_.sweep();
    const EngineStatistics statistics = engine_.scheduler_.statistics();
    lock_.lock();
    engine_.latest_ = statistics;
    engine_.holder_.reset();
    engine_.turn_ended_.notify_all();
  }

 private:
  Engine& engine_;
  std::unique_lock<Mutex>& lock_;
};

Engine::Engine(LanguageModel model)
    : model_(std::move(model)),
      scheduler_(model_.layout().is_paged ? make_paged_decoder(model_)
                                          : make_contiguous_decoder(model_)),
      context_length_(
          std::min(model_.config().context_length, scheduler_.decoder().longest_sequence())) {}

std::shared_ptr<const SearchRules> Engine::make_rules(SearchOptions options, StopMatcher matcher,
                                                      Guide guide) const {
  options.check(model_.config().context_length);
  model_.adapter_number(options.adapter);
  model_.check_tokens(options.forced_bos_token_id, "'forced_bos_token_id'");
  model_.check_tokens(options.forced_eos_token_id, "'forced_eos_token_id'");
  for (const Ints& word : options.bad_words_ids) model_.check_tokens(word, "'bad_words_ids'");
  for (const auto& bias : options.sequence_bias) model_.check_tokens(bias.first, "'sequence_bias'");
  for (const auto& bias : options.logit_bias) model_.check_tokens({&bias.first, 1}, "'logit_bias'");
  if (!options.stop_strings.empty() && !matcher) {
    fail(ErrorCode::kNotImplemented,
         "the setting 'stop_strings' needs a tokenizer, and this API has none; set the search "
         "option 'stop_strings' to [], and look for them in the text");
  }
  if (options.max_length == 0 || options.max_length > context_length_)
    options.max_length = context_length_;
  return std::make_shared<const SearchRules>(
      SearchRules{std::move(options), model_.config().eos, std::move(matcher), std::move(guide)});
}

void Engine::check_length(int64_t length, const SearchRules& rules, bool is_encoders) const {
  const int64_t context = model_.config().context_length;
  require(length <= context,
          "{} tokens are more than the model's context length of {}; shorten the prompt", length,
          context);
  if (is_encoders) return;
  require(
      length <= context_length_,
      "{} tokens are more than the {} that the cache can hold; shorten the prompt, or raise the "
      "cache's size",
      length, context_length_);
  require(length <= rules.options.max_length,
          "{} tokens are more than 'max_length', which is {} and counts the prompt; raise it",
          length, rules.options.max_length);
}

void Engine::submit(std::shared_ptr<Job> job) {
  job->is_active_ = true;
  const std::lock_guard lock(mutex_);
  submitted_.push_back(std::move(job));
}

void Engine::close(Job& job) {
  job.is_closed_ = true;
  std::unique_lock lock(mutex_);
  if (!holder_) const Turn turn(*this, lock);
}

void Engine::wait_for_step(std::unique_lock<Mutex>& lock, const RunOptions& options) {
  if (holder_ && holder_->second != os::process_id()) {
    fail(ErrorCode::kFail,
         "the process was forked while another thread was generating; load the model again");
  }
  if (holder_ && holder_->first == std::this_thread::get_id())
    fail(ErrorCode::kFail, "the model is in the middle of a step, and cannot be used from within");
  turn_ended_.wait_for(lock, std::chrono::milliseconds(100));
  if (options.terminate != nullptr && *options.terminate)
    fail(ErrorCode::kFail, "the run was terminated");
}

void Engine::run_until(FunctionRef<bool()> is_enough, const RunOptions& options) {
  for (bool is_first = true;; is_first = false) {
    if (options.poll && !is_first) options.poll();
    std::unique_lock lock(mutex_);
    if (is_enough() || !has_work()) return;
    if (holder_) {
      wait_for_step(lock, options);
    } else {
      const Turn turn(*this, lock);
      scheduler_.step(options);
    }
    if (is_enough()) return;
  }
}

bool Engine::run_for(std::chrono::duration<double> time, const RunOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  std::optional<EngineStatistics> before;
  run_until(
      [&] {
        if (!before) before = latest_;
        return latest_.milestones > before->milestones ||
               (latest_.steps > before->steps && std::chrono::steady_clock::now() - start >= time);
      },
      options);
  const std::lock_guard lock(mutex_);
  return has_work();
}

EngineStatistics Engine::statistics() {
  std::unique_lock lock(mutex_);
  // A job may have been closed just as the last step ended.
  if (!holder_) const Turn turn(*this, lock);
  EngineStatistics all = latest_;
  all.waiting += std::ssize(submitted_);
  return all;
}

}  // namespace onward::generation
