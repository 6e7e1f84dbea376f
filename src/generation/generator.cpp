#include "generation/generator.h"

#include <algorithm>

#include "generation/processors.h"
#include "generation/sampling.h"

namespace onward::generation {
namespace {

std::span<float> row_of(const Tensor& scores, int64_t row, int64_t rows = 1) {
  const int64_t width = scores.shape().back();
  return scores.span<float>().subspan(row * width, rows * width);
}

int64_t longest_row(const std::vector<Ints>& rows) {
  return std::ssize(*std::ranges::max_element(rows, {}, &Ints::size));
}

void check_tokens(const LanguageModel& model, const SearchOptions& options) {
  model.check_tokens(options.forced_bos_token_id, "'forced_bos_token_id'");
  model.check_tokens(options.forced_eos_token_id, "'forced_eos_token_id'");
  for (const Ints& word : options.bad_words_ids) model.check_tokens(word, "'bad_words_ids'");
  for (const auto& bias : options.sequence_bias) model.check_tokens(bias.first, "'sequence_bias'");
}

}  // namespace

class Generator::Turn {
 public:
  explicit Turn(const Generator& generator) : is_busy_(generator.is_busy_) {
    if (is_busy_.exchange(true))
      fail(ErrorCode::kFail, "the generator is in the middle of a call; give each thread its own");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { is_busy_ = false; }

 private:
  std::atomic<bool>& is_busy_;
};

Generator::Generator(std::shared_ptr<const LanguageModel> model, const SearchOptions& options,
                     StopMatcher matcher)
    : model_(std::move(model)), decoder_(*model_, 0) {
  restart(options, std::move(matcher));
}

void Generator::restart(const SearchOptions& options, StopMatcher matcher) {
  const Turn turn(*this);
  options.check(model_->config().context_length);
  check_tokens(*model_, options);
  if (!options.stop_strings.empty() && !matcher) {
    fail(ErrorCode::kNotImplemented,
         "the setting 'stop_strings' needs a tokenizer, and this API has none; set the search "
         "option 'stop_strings' to [], and look for them in the text");
  }
  options_ = options;
  matcher_ = std::move(matcher);
  if (options_.max_length == 0) options_.max_length = model_->config().context_length;
  decoder_.set_chunk(options.chunk_size);
  const uint64_t seed = options.random_seed >= 0 ? options.random_seed
                        : options.samples()      ? next_random_stream().bits(0)[0]
                                                 : 0;
  random_.seed(static_cast<uint32_t>(seed ^ seed >> 32));
  reset();
}

void Generator::reset() {
  rows_.clear();
  ended_.clear();
  next_.clear();
  beams_.clear();
  logits_.reset();
  prompts_ = length_ = generated_ = 0;
}

void Generator::append(const std::vector<Ints>& rows, const RunOptions& options) {
  const Turn turn(*this);
  const int64_t context = model_->config().context_length;
  require(!rows.empty() && (rows_.empty() || rows.size() == rows_.size()),
          "expected tokens for {} rows, got {}", rows_.empty() ? "some" : text("{}", rows_.size()),
          rows.size());
  require(beams_.empty(), "a beam search cannot be appended to; rewind to 0 first");
  for (const Ints& row : rows) {
    require(!row.empty(), "expected at least one token for each row; is a prompt empty?");
    model_->check_tokens(row);
  }
  const bool encodes = model_->encoder() != nullptr && rows_.empty();
  const int64_t total = length_ + longest_row(rows);
  require(total <= context,
          "{} tokens are more than the model's context length of {}; shorten the prompt", total,
          context);
  require(encodes || total <= options_.max_length,
          "{} tokens are more than 'max_length', which is {} and counts the prompt; raise it",
          total, options_.max_length);

  const auto now = std::chrono::steady_clock::now();
  std::vector<Ints> longer = rows_;
  longer.resize(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Tokens more = encodes ? Tokens(&model_->config().decoder_start, 1) : rows[i];
    longer[i].insert(longer[i].end(), more.begin(), more.end());
  }
  if (encodes) decoder_.encode(rows, options);
  logits_ = decoder_.logits({longer.begin(), longer.end()}, options);

  if (rows_.empty()) prompts_ = std::ssize(rows);
  if (encodes) sources_ = rows;
  rows_ = std::move(longer);
  ended_.assign(rows_.size(), false);
  next_.clear();
  for (const Ints& row : rows_) next_.push_back(row.back());
  length_ = encodes ? 1 : total;
  generated_ = 0;
  appended_at_ = now;
  is_out_of_time_ = false;
}

int64_t Generator::limit() const {
  if (options_.max_new_tokens < 0) return options_.max_length;
  return std::min(options_.max_length, length_ - generated_ + options_.max_new_tokens);
}

bool Generator::done() const {
  return !rows_.empty() &&
         (length_ >= limit() || is_out_of_time_ || std::ranges::count(ended_, false) == 0);
}

std::vector<Tokens> Generator::live_rows() const {
  std::vector<Tokens> rows(rows_.begin(), rows_.end());
  // Once all have ended, their logits may still be asked for.
  for (size_t i = 0; i < rows.size() && !done(); ++i) {
    if (ended_[i]) rows[i] = {};
  }
  return rows;
}

const Tensor& Generator::current_logits(const RunOptions& options) {
  require(!rows_.empty(), "there is no prompt; append its tokens first");
  if (!logits_) logits_ = decoder_.logits(live_rows(), options);
  return *logits_;
}

void Generator::constrain(std::span<float> scores, int64_t row) const {
  const Tokens sequence = rows_[row];
  const History history = {
      .sequence = sequence,
      .source = model_->encoder() != nullptr ? sources_[row * prompts_ / std::ssize(rows_)]
                                             : sequence.first(sequence.size() - generated_),
      .generated = generated_,
      .must_go_on = length_ < options_.min_length || generated_ < options_.min_new_tokens,
      .is_last = length_ + 1 == limit()};
  process(scores, history, options_, model_->config().eos);
}

bool Generator::completes_stop_string(Tokens sequence, int64_t token) const {
  if (options_.stop_strings.empty()) return false;
  // A token has a byte or more. The extra ones let decoding start at a whole character.
  const size_t enough = std::ranges::max(options_.stop_strings, {}, &std::string::size).size() + 4;
  const Tokens before = sequence.last(std::min(enough, sequence.size()));
  Ints tokens(before.begin(), before.end());
  tokens.push_back(token);
  return matcher_(tokens);
}

void Generator::follow(const Ints& parents) {
  decoder_.follow(parents);
  rows_ = permute(rows_, parents);
  ended_ = permute(ended_, parents);
}

void Generator::step(const RunOptions& options) {
  const Turn turn(*this);
  if (done()) return;
  const Tensor scores = current_logits(options);
  logits_.reset();
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - appended_at_;
  const bool is_out_of_time = spent.count() >= options_.max_time;
  if (options_.num_beams > 1) {
    advance_beams(scores, is_out_of_time || length_ + 1 == limit());
  } else if (!choose_tokens(scores)) {
    return;
  }
  is_out_of_time_ = is_out_of_time;
  ++length_;
  ++generated_;
}

bool Generator::choose_tokens(const Tensor& scores) {
  const Config& config = model_->config();
  const int64_t copies = prompts_ * options_.num_return_sequences / std::ssize(rows_);
  Ints parents;
  Ints tokens;
  std::vector<bool> stops;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    const std::span<float> own = row_of(scores, row);
    if (!ended_[row]) constrain(own, row);
    for (int64_t i = 0; i < copies; ++i) {
      parents.push_back(row);
      tokens.push_back(ended_[row]          ? config.pad
                       : options_.samples() ? sample(own, options_, random_)
                                            : the_best(own).index);
      stops.push_back(!ended_[row] && completes_stop_string(rows_[row], tokens.back()));
    }
  }
  if (copies > 1) follow(parents);
  next_ = std::move(tokens);
  bool has_grown = false;
  for (size_t row = 0; row < rows_.size(); ++row) {
    if (std::ranges::count(config.eos, next_[row]) > 0) ended_[row] = true;
    if (ended_[row]) continue;
    rows_[row].push_back(next_[row]);
    ended_[row] = stops[row];
    has_grown = true;
  }
  return has_grown;
}

void Generator::advance_beams(const Tensor& scores, bool is_last) {
  const int64_t beams = options_.num_beams;
  const int64_t each = std::ssize(rows_) / prompts_;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (ended_[row]) continue;
    log_softmax(row_of(scores, row));
    constrain(row_of(scores, row), row);
  }
  std::vector<BeamSearch> searches = beams_;
  searches.resize(prompts_, {options_, model_->config().eos, limit() - length_});
  const auto stops = [&](Tokens row, int64_t token) { return completes_stop_string(row, token); };
  Ints parents;
  Ints tokens;
  for (int64_t prompt = 0; prompt < prompts_; ++prompt) {
    const int64_t first = prompt * each;
    std::vector<BeamSearch::Move> moves;
    if (!searches[prompt].is_done()) {
      moves = searches[prompt].advance(std::span(rows_).subspan(first, each),
                                       row_of(scores, first, each), is_last, stops);
    }
    for (int64_t i = 0; i < beams; ++i) {
      parents.push_back(first + (moves.empty() ? i : moves[i].parent));
      tokens.push_back(moves.empty() ? model_->config().pad : moves[i].token);
    }
  }
  follow(parents);
  beams_ = std::move(searches);
  next_ = std::move(tokens);
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    const BeamSearch& search = beams_[row / beams];
    ended_[row] = search.is_done() || search.is_dead(row % beams);
    if (!ended_[row]) rows_[row].push_back(next_[row]);
  }
}

void Generator::rewind(int64_t length) {
  const Turn turn(*this);
  require(length >= 0 && length <= length_, "expected to rewind to a length from 0 to {}, got {}",
          length_, length);
  if (length == 0) return reset();
  require(rows_.size() == 1, "a batch or a beam search can only be rewound to 0");
  generated_ = std::max<int64_t>(generated_ - (length_ - length), 0);
  length_ = length;
  rows_[0].resize(length);
  next_ = {rows_[0].back()};
  ended_[0] = false;
  appended_at_ = std::chrono::steady_clock::now();
  is_out_of_time_ = false;
  logits_.reset();
}

void Generator::set_input(const std::string& name, const Tensor& value) {
  const Turn turn(*this);
  decoder_.set_input(name, value);
  logits_.reset();
}

bool Generator::is_done() const {
  const Turn turn(*this);
  return done();
}

int64_t Generator::length() const {
  const Turn turn(*this);
  return length_;
}

Ints Generator::next_tokens() const {
  const Turn turn(*this);
  return next_;
}

std::vector<bool> Generator::ended() const {
  const Turn turn(*this);
  return ended_;
}

std::vector<Ints> Generator::sequences() const {
  const Turn turn(*this);
  if (!done() || (beams_.empty() && std::ssize(rows_) > prompts_)) return rows_;
  std::vector<Ints> results;
  for (int64_t prompt = 0; prompt < prompts_; ++prompt) {
    for (int64_t rank = 0; rank < options_.num_return_sequences; ++rank) {
      const Ints* result = beams_.empty() ? &rows_[prompt] : beams_[prompt].result(rank);
      results.push_back(result != nullptr ? *result : results.back());
    }
  }
  return results;
}

Tensor Generator::logits(const RunOptions& options, int64_t count) {
  const Turn turn(*this);
  const Tensor last = current_logits(options).clone();
  require(count >= 1 && count <= length_, "expected a count from 1 to {}, got {}", length_, count);
  return count == 1 ? last : decoder_.logits(live_rows(), options, count);
}

void Generator::set_logits(const Tensor& logits, const RunOptions& options) {
  const Turn turn(*this);
  const Shape shape = current_logits(options).shape();
  require(is_float(logits.dtype()) && logits.size() == product(shape),
          "expected logits of shape {}, got {} of shape {}", shape, logits.dtype(), logits.shape());
  logits_ = logits.cast(DType::kFloat32).clone().reshaped(shape);
}

int64_t Generator::computed_tokens() const {
  const Turn turn(*this);
  return decoder_.computed_tokens();
}

size_t Generator::cache_bytes() const {
  const Turn turn(*this);
  return decoder_.cache_bytes();
}

}  // namespace onward::generation
