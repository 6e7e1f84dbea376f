#include "generation/search/search.h"

#include <algorithm>

#include "base/numbers/random.h"
#include "generation/search/sampling.h"

namespace onward::generation {

std::mt19937 seeded_generator(uint64_t seed, int64_t sample) {
  const auto folded = static_cast<uint32_t>(seed ^ seed >> 32);
  if (sample == 0) return std::mt19937(folded);
  std::seed_seq both = {folded, static_cast<uint32_t>(sample)};
  return std::mt19937(both);
}

uint64_t seed_of(const SearchOptions& options) {
  if (options.random_seed >= 0) return options.random_seed;
  return options.samples() ? next_random_stream().bits(0)[0] : 0;
}

Search::Search(std::shared_ptr<const SearchRules> rules, Start start)
    : rules_(std::move(rules)), start_(std::move(start)), rows_({start_.prompt}) {
  finishes_ = {room() > 0 ? Finish::kNo : Finish::kLength};
}

std::vector<Ints> Search::live_rows() const {
  std::vector<Ints> live;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (is_live(row)) live.push_back(rows_[row]);
  }
  return live;
}

bool Search::is_done() const { return std::ranges::count(finishes_, Finish::kNo) == 0; }

int64_t Search::room() const {
  const SearchOptions& options = rules_->options;
  const int64_t room = options.max_length - length();
  return options.max_new_tokens < 0 ? room : std::min(room, options.max_new_tokens - generated_);
}

History Search::history_of(Tokens sequence, int64_t drafted) const {
  const SearchOptions& options = rules_->options;
  const int64_t generated = generated_ + drafted;
  return {
      .sequence = sequence,
      .source = start_.source.empty() ? start_.prompt : start_.source,
      .generated = generated,
      .must_go_on = length() + drafted < options.min_length || generated < options.min_new_tokens,
      .is_last = room() - drafted == 1};
}

void Search::constrain(std::span<float> scores, int64_t row) const {
  const Ints& sequence = rows_[row];
  std::string allowed;
  if (rules_->guide)
    allowed = rules_->guide(start_.first_row + row, {sequence.end() - generated_, sequence.end()});
  History history = history_of(sequence, 0);
  history.allowed = allowed;
  process(scores, history, rules_->options, rules_->eos);
}

std::vector<Draw> Search::draws(Tokens draft, Generators random) const {
  const SearchOptions& options = rules_->options;
  if (options.num_beams > 1 || options.logprobs >= 0 || rules_->guide ||
      start_.samples != std::ssize(rows_) || !suits_token_draw(options))
    return {};
  std::vector<Draw> all;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (!is_live(row)) continue;
    Ints sequence = rows_[row];
    sequence.insert(sequence.end(), draft.begin(), draft.end());
    for (int64_t drafted = 0; drafted <= std::ssize(draft); ++drafted) {
      auto edits =
          process_by_edits(history_of(Tokens(sequence).first(rows_[row].size() + drafted), drafted),
                           options, rules_->eos);
      if (!edits) return {};
      all.push_back({options.samples() ? token_draw(options, random(row)) : ops::TokenDraw(),
                     *std::move(edits)});
    }
  }
  return all;
}

bool Search::completes_stop_string(Tokens sequence, int64_t token) const {
  const std::vector<std::string>& stops = rules_->options.stop_strings;
  if (stops.empty()) return false;
  // A token has a byte or more. The extra ones let decoding start at a whole character.
  const size_t enough = std::ranges::max(stops, {}, &std::string::size).size() + 4;
  const Tokens before = sequence.last(std::min(enough, sequence.size()));
  Ints tokens(before.begin(), before.end());
  tokens.push_back(token);
  return rules_->matcher(tokens);
}

std::vector<Choice> Search::advance(const Tensor& answer, Generators random) {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - started_at_;
  const bool is_last = room() == 1 || spent.count() >= rules_->options.max_time;
  std::vector<Choice> choices =
      answer.dtype() == DType::kInt64 ? accept_tokens(answer.span<int64_t>(), random)
      : rules_->options.num_beams > 1 ? advance_beams(answer.span<float>(), is_last)
                                      : choose_tokens(answer.span<float>(), random);
  for (Choice& choice : choices) {
    if (choice.finish != Finish::kEos) rows_[choice.row].push_back(choice.token);
    if (is_last && choice.finish == Finish::kNo) choice.finish = Finish::kLength;
    finishes_[choice.row] = choice.finish;
  }
  ++generated_;
  return choices;
}

Choice Search::choice_of(int64_t row, Tokens sequence, int64_t token) const {
  return {row, token,
          std::ranges::count(rules_->eos, token) > 0 ? Finish::kEos
          : completes_stop_string(sequence, token)   ? Finish::kStop
                                                     : Finish::kNo};
}

std::vector<Choice> Search::accept_tokens(Tokens tokens, Generators random) const {
  std::vector<Choice> choices;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (!is_live(row)) continue;
    const int64_t token = tokens[choices.size()];
    if (token < 0) fail_without_choice();
    if (rules_->options.samples()) token_draw(rules_->options, random(row));
    choices.push_back(choice_of(row, rows_[row], token));
  }
  return choices;
}

std::vector<Choice> Search::choose_tokens(std::span<float> logits, Generators random) {
  const SearchOptions& options = rules_->options;
  const int64_t copies = start_.samples / std::ssize(rows_);
  const size_t width = logits.size() / std::ranges::count(finishes_, Finish::kNo);
  std::vector<Choice> choices;
  std::vector<float> logprobs;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (!is_live(row)) continue;
    const std::span<float> scores = logits.first(width);
    logits = logits.subspan(width);
    if (options.logprobs >= 0) {
      logprobs.assign(scores.begin(), scores.end());
      log_softmax(logprobs);
    }
    constrain(scores, row);
    for (int64_t own = row * copies; own < (row + 1) * copies; ++own) {
      const int64_t token =
          options.samples() ? sample(scores, options, random(own)) : the_best(scores).index;
      Choice& choice = choices.emplace_back(choice_of(own, rows_[row], token));
      choice.logprob = logprobs.empty() ? 0 : logprobs[token];
      choice.likeliest = best_of(logprobs, options.logprobs);
    }
  }
  rows_.resize(start_.samples, start_.prompt);
  finishes_.resize(start_.samples);
  return choices;
}

std::vector<Choice> Search::advance_beams(std::span<float> logits, bool is_last) {
  const size_t width = logits.size() / std::ranges::count(finishes_, Finish::kNo);
  std::vector<std::span<const float>> scores(rows_.size());
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (!is_live(row)) continue;
    const std::span<float> own = logits.first(width);
    logits = logits.subspan(width);
    log_softmax(own);
    constrain(own, row);
    scores[row] = own;
  }
  BeamSearch& beams = beams_ ? *beams_ : beams_.emplace(rules_->options, rules_->eos, room());
  const auto stops = [&](Tokens row, int64_t token) { return completes_stop_string(row, token); };
  std::vector<Choice> choices;
  Ints parents;
  for (const auto& [parent, token] : beams.advance(rows_, scores, is_last, stops)) {
    const int64_t row = std::ssize(choices);
    const bool ends = beams.is_done() || beams.is_dead(row);
    choices.push_back({row, token, ends ? Finish::kEos : Finish::kNo});
    parents.push_back(parent);
  }
  rows_ = permute(rows_, parents);
  finishes_.resize(rows_.size());
  return choices;
}

void Search::stop(int64_t row) {
  if (!beams_ && row < std::ssize(rows_) && is_live(row)) finishes_[row] = Finish::kStop;
}

void Search::rewind(int64_t length) {
  rows_[0].resize(length);
  if (length < prompt_length()) start_.prompt = rows_[0];
  generated_ = length - prompt_length();
  finishes_ = {room() > 0 ? Finish::kNo : Finish::kLength};
  started_at_ = std::chrono::steady_clock::now();
}

std::vector<std::pair<Ints, Finish>> Search::results() const {
  std::vector<std::pair<Ints, Finish>> results;
  const int64_t count = beams_ ? rules_->options.num_return_sequences : start_.samples;
  for (int64_t i = 0; i < count; ++i) {
    if (!beams_) {
      results.emplace_back(rows_[i % rows_.size()], finishes_[i % rows_.size()]);
    } else if (const Ints* beam = beams_->result(i)) {
      const int64_t generated = std::ssize(*beam) - prompt_length();
      const bool stops = generated > 0 &&
                         completes_stop_string(Tokens(*beam).first(beam->size() - 1), beam->back());
      results.emplace_back(*beam, stops                     ? Finish::kStop
                                  : generated == generated_ ? Finish::kLength
                                                            : Finish::kEos);
    } else {
      results.push_back(results.back());
    }
  }
  return results;
}

}  // namespace onward::generation
