#include "generation/generator.h"

#include <algorithm>

namespace onward::generation {

class Generator::Call {
 public:
  explicit Call(const Generator& generator) : is_busy_(generator.is_busy_) {
    if (is_busy_.exchange(true))
      fail(ErrorCode::kFail, "the generator is in the middle of a call; give each thread its own");
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { is_busy_ = false; }

 private:
  std::atomic<bool>& is_busy_;
};

/// A Scoring answers one query each time that it is submitted.
class Generator::Scoring final : public Job {
 public:
  Query query(int64_t) override { return std::move(wanted); }

  Next receive(const Tensor& given, const Cursor& cursor) override {
    logits = given;
    computed = cursor.computed_tokens() - std::exchange(counted_, cursor.computed_tokens());
    cache_bytes = cursor.cache_bytes();
    return Next::kPause;
  }

  Query wanted;
  Tensor logits;
  /// Counts the tokens that were computed for the latest query.
  int64_t computed = 0;
  size_t cache_bytes = 0;

 private:
  int64_t counted_ = 0;
};

Generator::Generator(std::shared_ptr<Engine> engine, std::shared_ptr<const SearchRules> rules)
    : engine_(std::move(engine)),
      rules_(std::move(rules)),
      random_(seeded_generator(seed_of(rules_->options))) {}

void Generator::close_jobs() {
  for (const auto& job : std::exchange(jobs_, {})) engine_->close(*job);
}

std::vector<Tensor> Generator::score(const std::vector<Search>& searches, int64_t count,
                                     const RunOptions& options,
                                     std::vector<std::vector<Draw>> draws) {
  draws.resize(searches.size());
  while (jobs_.size() < searches.size()) jobs_.push_back(std::make_shared<Scoring>());
  std::vector<Tensor> all;
  try {
    for (size_t i = 0; i < searches.size(); ++i) {
      // A search with no room is still scored, since its logits may be asked for.
      const bool is_full = searches[i].rows().size() == 1 && searches[i].room() <= 0;
      std::vector<Ints> rows = is_full ? searches[i].rows() : searches[i].live_rows();
      if (rows.empty()) continue;
      jobs_[i]->wanted = {.rows = std::move(rows),
                          .count = count,
                          .chunk = rules_->options.chunk_size,
                          .adapter = engine_->model().adapter_number(rules_->options.adapter),
                          .source = searches[i].source(),
                          .inputs = inputs_,
                          .draws = std::move(draws[i])};
      engine_->submit(jobs_[i]);
    }
    engine_->run_until([&] { return std::ranges::none_of(jobs_, &Job::is_active); }, options);
    for (size_t i = 0; i < searches.size(); ++i) {
      jobs_[i]->rethrow();
      all.push_back(std::exchange(jobs_[i]->logits, Tensor()));
      computed_ += std::exchange(jobs_[i]->computed, 0);
    }
  } catch (...) {
    close_jobs();
    throw;
  }
  return all;
}

std::vector<Ints> Generator::all_rows() const {
  std::vector<Ints> rows;
  for (const Search& search : searches_)
    rows.insert(rows.end(), search.rows().begin(), search.rows().end());
  return rows;
}

void Generator::append(const std::vector<Ints>& rows, const RunOptions& options) {
  const Call call(*this);
  const LanguageModel& model = engine_->model();
  std::vector<Ints> longer = all_rows();
  const bool is_first = longer.empty();
  require(!rows.empty() && (is_first || rows.size() == longer.size()),
          "expected tokens for {} rows, got {}", is_first ? "some" : text("{}", longer.size()),
          rows.size());
  require(rules_->options.num_beams == 1 || longer.size() == searches_.size(),
          "a beam search cannot be appended to; rewind to 0 first");
  for (const Ints& row : rows) {
    require(!row.empty(), "expected at least one token for each row; is a prompt empty?");
    model.check_tokens(row);
  }
  const bool encodes = model.encodes_prompt() && is_first;
  const int64_t total = length_ + std::ssize(*std::ranges::max_element(rows, {}, &Ints::size));
  engine_->check_length(total, *rules_, encodes);

  const int64_t count = std::ssize(rows);
  const int64_t prompts = is_first ? count : prompts_;
  const int64_t length = encodes ? 1 : total;
  const int64_t samples = prompts * rules_->options.num_return_sequences / count;
  longer.resize(count);
  std::vector<Search> searches;
  for (int64_t i = 0; i < count; ++i) {
    const Tokens more = encodes ? Tokens(&model.config().decoder_start, 1) : rows[i];
    longer[i].insert(longer[i].end(), more.begin(), more.end());
    const Ints source = encodes    ? rows[i]
                        : is_first ? Ints()
                                   : searches_[i * searches_.size() / count].source();
    searches.emplace_back(rules_,
                          Search::Start{longer[i], source, samples, length - std::ssize(longer[i]),
                                        i * std::max(samples, rules_->options.num_beams)});
  }
  logits_ = score(searches, 1, options);

  searches_ = std::move(searches);
  prompts_ = prompts;
  length_ = length;
  next_.clear();
  for (const Ints& row : longer) next_.push_back(row.back());
}

bool Generator::done() const {
  return !searches_.empty() && std::ranges::all_of(searches_, &Search::is_done);
}

std::vector<std::vector<Draw>> Generator::next_draws() const {
  if (!engine_->model().layout().chooses_tokens) return {};
  std::mt19937 copy = random_;
  std::vector<std::vector<Draw>> all;
  for (const Search& search : searches_) {
    all.push_back(search.draws({}, [&](int64_t) -> std::mt19937& { return copy; }));
    if (all.back().empty() && !search.is_done()) return {};
  }
  return all;
}

void Generator::step(const RunOptions& options) {
  const Call call(*this);
  require(!searches_.empty(), "there is no prompt; append its tokens first");
  if (done()) return;
  const std::vector<Tensor> logits =
      logits_.empty() ? score(searches_, 1, options, next_draws()) : std::exchange(logits_, {});
  std::vector<Search> searches = searches_;
  Ints next;
  bool has_grown = rules_->options.num_beams > 1;
  for (size_t i = 0; i < searches.size(); ++i) {
    std::vector<Choice> choices;
    if (!searches[i].is_done()) {
      choices = searches[i].advance(logits[i], [&](int64_t) -> std::mt19937& { return random_; });
    }
    const size_t first = next.size();
    next.resize(first + searches[i].rows().size(), engine_->model().config().pad);
    for (const Choice& choice : choices) {
      next[first + choice.row] = choice.token;
      has_grown = has_grown || choice.finish != Finish::kEos;
    }
  }
  searches_ = std::move(searches);
  next_ = std::move(next);
  if (has_grown) ++length_;
}

void Generator::rewind(int64_t length) {
  const Call call(*this);
  require(length >= 0 && length <= length_, "expected to rewind to a length from 0 to {}, got {}",
          length_, length);
  require(length == 0 || next_.size() == 1, "a batch or a beam search can only be rewound to 0");
  length_ = length;
  logits_.clear();
  if (length == 0) {
    searches_.clear();
    next_.clear();
    return close_jobs();
  }
  searches_[0].rewind(length);
  next_ = {searches_[0].rows()[0].back()};
}

void Generator::set_input(const std::string& name, const Tensor& value) {
  const Call call(*this);
  engine_->model().step().input_index(name);
  ModelInputs inputs = inputs_ ? *inputs_ : ModelInputs();
  inputs[name] = value.clone();
  inputs_ = std::make_shared<const ModelInputs>(std::move(inputs));
  logits_.clear();
}

bool Generator::is_done() const {
  const Call call(*this);
  return done();
}

int64_t Generator::length() const {
  const Call call(*this);
  return length_;
}

Ints Generator::next_tokens() const {
  const Call call(*this);
  return next_;
}

std::vector<Ints> Generator::sequences() const {
  const Call call(*this);
  if (!done()) return all_rows();
  std::vector<Ints> sequences;
  for (const Search& search : searches_) {
    for (auto& result : search.results()) sequences.push_back(std::move(result.first));
  }
  return sequences;
}

void Generator::for_each_live_row(FunctionRef<void(int64_t, size_t, int64_t)> visit) const {
  int64_t row = 0;
  for (size_t i = 0; i < searches_.size(); ++i) {
    for (int64_t own = 0, live = 0; own < std::ssize(searches_[i].rows()); ++own, ++row) {
      if (searches_[i].is_live(own)) visit(row, i, live++);
    }
  }
}

Tensor Generator::all_logits(int64_t count, const RunOptions& options) {
  require(!searches_.empty(), "there is no prompt; append its tokens first");
  const std::vector<Ints> rows = all_rows();
  const int64_t shortest = std::ssize(*std::ranges::min_element(rows, {}, &Ints::size));
  require(count >= 1 && count <= shortest, "expected a count from 1 to {}, got {}", shortest,
          count);
  // Rows that have ended differ in length, so each becomes a search of its own.
  std::vector<Search> ended;
  for (size_t i = 0; i < rows.size() && done(); ++i) {
    ended.emplace_back(
        rules_, Search::Start{rows[i], searches_[i * searches_.size() / rows.size()].source()});
  }
  if (count == 1 && !done() && logits_.empty()) logits_ = score(searches_, 1, options);
  const std::vector<Tensor> parts = done()       ? score(ended, count, options)
                                    : count == 1 ? logits_
                                                 : score(searches_, count, options);
  const int64_t width = std::ranges::max(parts, {}, &Tensor::size).shape().back();
  Tensor all = Tensor::zeros(DType::kFloat32, {std::ssize(rows), count, width});
  const auto copy = [&](int64_t row, size_t part, int64_t live) {
    std::copy_n(parts[part].data<float>() + live * count * width, count * width,
                all.data<float>() + row * count * width);
  };
  for (int64_t row = 0; row < std::ssize(ended); ++row) copy(row, row, 0);
  for_each_live_row(copy);
  return all;
}

Tensor Generator::logits(const RunOptions& options, int64_t count) {
  const Call call(*this);
  return all_logits(count, options);
}

void Generator::set_logits(const Tensor& logits, const RunOptions& options) {
  const Call call(*this);
  const Shape shape = all_logits(1, options).shape();
  require(is_float(logits.dtype()) && logits.size() == product(shape),
          "expected logits of shape {}, got {} of shape {}", shape, logits.dtype(), logits.shape());
  const Tensor given = logits.cast(DType::kFloat32).owned();
  for_each_live_row([&](int64_t row, size_t search, int64_t live) {
    std::copy_n(given.data<float>() + row * shape[2], shape[2],
                logits_[search].data<float>() + live * shape[2]);
  });
}

int64_t Generator::computed_tokens() const {
  const Call call(*this);
  return computed_;
}

size_t Generator::cache_bytes() const {
  const Call call(*this);
  size_t total = 0;
  for (const auto& job : jobs_) total += job->cache_bytes;
  return total;
}

}  // namespace onward::generation
