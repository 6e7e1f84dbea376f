#include "generation/request.h"

#include "generation/search/prompt_lookup.h"

namespace onward::generation {

/// With speculation, a query has the drafted tokens too. Each position is then chosen just as it
/// would be without them, with the same draws, for as long as the choices match the draft. So
/// speculation changes no token.
class Request::Searching final : public Job {
 public:
  Searching(const LanguageModel& model, std::shared_ptr<const SearchRules> rules,
            Search::Start start, std::shared_ptr<const ModelInputs> inputs)
      : model_(&model),
        rules_(std::move(rules)),
        inputs_(std::move(inputs)),
        search_(rules_, std::move(start)) {
    const SearchOptions& options = rules_->options;
    const uint64_t seed = seed_of(options);
    for (int64_t i = 0; options.samples() && i < options.num_return_sequences; ++i)
      generators_.push_back(seeded_generator(seed, i));
    if (search_.is_done()) deliver(final_choices());
  }

  bool has_room() const { return !search_.is_done(); }

  Query query(int64_t spare) override {
    const SearchOptions& options = rules_->options;
    Query query = {.rows = search_.live_rows(),
                   .prompt_length = search_.prompt_length(),
                   .chunk = options.chunk_size,
                   .adapter = model_->adapter_number(options.adapter),
                   .source = search_.source(),
                   .inputs = inputs_};
    Ints& row = query.rows[0];
    draft_.clear();
    if (query.rows.size() == 1 && options.num_beams == 1 && has_started_) {
      const Tokens draft = lookup_.draft(
          row, std::min({spare, options.prompt_lookup_num_tokens, search_.room() - 1}));
      if (model_->is_long(std::ssize(row)) == model_->is_long(std::ssize(row) + std::ssize(draft)))
        draft_.assign(draft.begin(), draft.end());
    }
    row.insert(row.end(), draft_.begin(), draft_.end());
    query.count += std::ssize(draft_);
    if (model_->layout().chooses_tokens) {
      std::vector<std::mt19937> copies = generators_;
      query.draws = search_.draws(draft_, [&](int64_t i) -> std::mt19937& { return copies[i]; });
    }
    return query;
  }

  Next receive(const Tensor& logits, const Cursor& cursor) override {
    const bool has_beams = rules_->options.num_beams > 1;
    const int64_t width = logits.size() / logits.shape()[1];
    int64_t accepted = 0;
    for (;; ++accepted) {
      std::vector<Choice> choices =
          search_.advance(logits.part(accepted * width, {width}),
                          [&](int64_t row) -> std::mt19937& { return generators_[row]; });
      const bool goes_on = accepted < std::ssize(draft_) && !search_.is_done() &&
                           choices[0].token == draft_[accepted];
      if (!has_started_) {
        const std::lock_guard lock(mutex_);
        statistics_.cached_tokens =
            std::max<int64_t>(search_.prompt_length() - cursor.computed_tokens(), 0);
      }
      has_started_ = true;
      if (!has_beams) deliver(std::move(choices));
      if (!goes_on) break;
    }
    if (!draft_.empty()) lookup_.record(accepted);
    if (has_beams && search_.is_done()) deliver(final_choices());

    const std::lock_guard lock(mutex_);
    statistics_.drafted_tokens += std::ssize(draft_);
    statistics_.accepted_tokens += accepted;
    for (const int64_t row : std::exchange(stopped_, {})) search_.stop(row);
    return search_.is_done() ? Next::kEnd : Next::kQuery;
  }

  // Any thread may call the rest.

  bool has_choices() const { return has_choices_; }

  std::vector<Choice> take() {
    const std::lock_guard lock(mutex_);
    has_choices_ = false;
    return std::exchange(choices_, {});
  }

  void stop(int64_t row) {
    const std::lock_guard lock(mutex_);
    stopped_.push_back(row);
  }

  RequestStatistics statistics() {
    const std::lock_guard lock(mutex_);
    return statistics_;
  }

 private:
  void deliver(std::vector<Choice> choices) {
    const std::lock_guard lock(mutex_);
    std::ranges::move(choices, std::back_inserter(choices_));
    has_choices_ = true;
  }

  std::vector<Choice> final_choices() const {
    std::vector<Choice> choices;
    int64_t row = 0;
    for (const auto& [tokens, finish] : search_.results()) {
      for (const int64_t token : Tokens(tokens).subspan(search_.prompt_length()))
        choices.push_back({row, token});
      if (finish != Finish::kStop) choices.push_back({row, -1});
      choices.back().finish = finish;
      ++row;
    }
    return choices;
  }

  const LanguageModel* model_;
  std::shared_ptr<const SearchRules> rules_;
  std::shared_ptr<const ModelInputs> inputs_;
  Search search_;
  /// Each sample has its own generator, so that stopping one changes no other.
  std::vector<std::mt19937> generators_;
  PromptLookup lookup_;
  Ints draft_;
  bool has_started_ = false;

  std::mutex mutex_;
  std::atomic<bool> has_choices_ = false;
  std::vector<Choice> choices_;
  Ints stopped_;
  RequestStatistics statistics_;
};

Request::Request(std::shared_ptr<Engine> engine, Ints prompt,
                 std::shared_ptr<const SearchRules> rules,
                 std::shared_ptr<const ModelInputs> inputs)
    : engine_(std::move(engine)) {
  const LanguageModel& model = engine_->model();
  require(!prompt.empty(), "expected at least one token; is the prompt empty?");
  model.check_tokens(prompt);
  engine_->check_length(std::ssize(prompt), *rules, model.encodes_prompt());
  Search::Start start = {.prompt = std::move(prompt),
                         .samples = rules->options.num_return_sequences};
  if (model.encodes_prompt())
    start.source = std::exchange(start.prompt, {model.config().decoder_start});
  job_ = std::make_shared<Searching>(model, std::move(rules), std::move(start), std::move(inputs));
  if (job_->has_room()) engine_->submit(job_);
}

void Request::wait(const RunOptions& options) {
  engine_->run_until([&] { return job_->has_choices() || !job_->is_active(); }, options);
}

std::vector<Choice> Request::take() {
  const bool has_ended = !job_->is_active();
  std::vector<Choice> choices = job_->take();
  if (has_ended && choices.empty()) job_->rethrow();
  return choices;
}

void Request::stop(int64_t row) {
  require(row >= 0, "expected a sequence's number, got {}", row);
  job_->stop(row);
}

void Request::cancel() {
  if (job_->is_active()) engine_->close(*job_);
}

RequestStatistics Request::statistics() const { return job_->statistics(); }

}  // namespace onward::generation
