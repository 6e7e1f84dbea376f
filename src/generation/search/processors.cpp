#include "generation/search/processors.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onward::generation {
namespace {

/// A config may name tokens that the model has no score for.
bool has_score(std::span<const float> scores, int64_t token) { return token < std::ssize(scores); }

bool ends_with(Tokens sequence, Tokens end) {
  return end.size() <= sequence.size() && std::ranges::equal(sequence.last(end.size()), end);
}

/// Returns whether the word's last token would complete it.
bool leads_up_to(Tokens sequence, Tokens word) {
  return ends_with(sequence, word.first(word.size() - 1));
}

void ban(std::span<float> scores, Tokens tokens) {
  for (const int64_t token : tokens) {
    if (has_score(scores, token)) scores[token] = -HUGE_VALF;
  }
}

void force(std::span<float> scores, Tokens tokens) {
  if (tokens.empty()) return;
  std::ranges::fill(scores, -HUGE_VALF);
  for (const int64_t token : tokens) {
    if (has_score(scores, token)) scores[token] = 0;
  }
}

void add_biases(std::span<float> scores, Tokens sequence, const std::map<Ints, double>& biases) {
  for (const auto& [word, bias] : biases) {
    if (has_score(scores, word.back()) && leads_up_to(sequence, word))
      scores[word.back()] += static_cast<float>(bias);
  }
}

void penalize(std::span<float> scores, Tokens tokens, double penalty) {
  if (penalty == 1) return;
  const auto factor = static_cast<float>(penalty);
  std::vector<bool> seen(scores.size());
  for (const int64_t token : tokens) {
    if (!has_score(scores, token) || seen[token]) continue;
    seen[token] = true;
    scores[token] = scores[token] < 0 ? scores[token] * factor : scores[token] / factor;
  }
}

/// Returns what the presence and frequency penalties take from each token.
std::map<int64_t, double> count_penalties(const History& history, const SearchOptions& options) {
  std::map<int64_t, double> penalties;
  if (options.presence_penalty == 0 && options.frequency_penalty == 0) return penalties;
  for (const int64_t token : history.sequence.last(history.generated)) ++penalties[token];
  for (auto& [token, count] : penalties)
    count = options.presence_penalty + count * options.frequency_penalty;
  return penalties;
}

void keep_allowed(std::span<float> scores, std::string_view allowed) {
  for (size_t i = 0; i < scores.size() && !allowed.empty(); ++i) {
    if (i / 8 >= allowed.size() || (static_cast<uint8_t>(allowed[i / 8]) >> i % 8 & 1) == 0)
      scores[i] = -HUGE_VALF;
  }
}

/// Returns whether the grammar allows nothing but an EOS.
bool is_complete(std::string_view allowed, const Ints& eos) {
  std::string others(allowed);
  for (const int64_t token : eos) {
    if (token / 8 < std::ssize(others)) others[token / 8] &= static_cast<char>(~(1 << token % 8));
  }
  return !others.empty() && others.find_first_not_of('\0') == std::string::npos;
}

/// Bans each token that would end the sequence with a run of `size` tokens that `source` has.
void ban_ngrams(std::span<float> scores, Tokens sequence, Tokens source, int64_t size) {
  for (int64_t i = 0; size > 0 && i + size <= std::ssize(source); ++i) {
    const Tokens ngram = source.subspan(i, size);
    if (leads_up_to(sequence, ngram)) ban(scores, ngram.last(1));
  }
}

void ban_words(std::span<float> scores, Tokens sequence, const std::vector<Ints>& words,
               const Ints& eos) {
  for (const Ints& word : words) {
    const bool is_eos = word.size() == 1 && std::ranges::count(eos, word[0]) > 0;
    if (!is_eos && leads_up_to(sequence, word)) ban(scores, Tokens(word).last(1));
  }
}

void make_finite(std::span<float> scores) {
  constexpr float kMost = std::numeric_limits<float>::max();
  for (float& score : scores) score = std::isnan(score) ? 0 : std::clamp(score, -kMost, kMost);
}

/// Adds `share` times its magnitude to each token's score.
void favour(std::span<float> scores, const Ints& tokens, double share) {
  for (const int64_t token : std::set(tokens.begin(), tokens.end())) {
    if (has_score(scores, token) && std::isfinite(scores[token]))
      scores[token] += std::abs(scores[token]) * static_cast<float>(share);
  }
}

/// Whisper writes each segment between two timestamps, and those never go back. The token before
/// the first timestamp says that there are none, and special tokens start at the EOS.
void keep_timestamps_in_order(std::span<float> scores, Tokens generated, int64_t first,
                              int64_t eos) {
  // The first segment starts within a second.
  constexpr int64_t kLatestStart = 50;
  const auto ban_range = [&](int64_t begin, int64_t end) {
    end = std::min<int64_t>(end, std::ssize(scores));
    if (begin < end) std::fill(scores.begin() + begin, scores.begin() + end, -HUGE_VALF);
  };
  const auto is_time = [&](int64_t token) { return token >= first; };
  const bool follows_time = !generated.empty() && is_time(generated.back());
  const bool follows_start = follows_time && (generated.size() < 2 || is_time(generated.end()[-2]));
  ban_range(first - 1, first);
  if (follows_time) follows_start ? ban_range(first, INT64_MAX) : ban_range(0, eos);
  // A segment may start when the one before it ends, but must itself last.
  if (const auto last = std::find_if(generated.rbegin(), generated.rend(), is_time);
      last != generated.rend())
    ban_range(first, *last + (follows_time && !follows_start ? 0 : 1));
  if (generated.empty()) {
    ban_range(0, first);
    ban_range(first + kLatestStart + 1, INT64_MAX);
  }
  const auto words = best_of(scores.first(first), 1);
  double odds_of_time = 0;
  for (const float score : scores.subspan(first))
    odds_of_time += words.empty() ? 0 : std::exp(score - words[0].score);
  if (odds_of_time > 1) ban_range(0, first);
}

}  // namespace

void process(std::span<float> scores, const History& history, const SearchOptions& options,
             const Ints& eos) {
  const Tokens sequence = history.sequence;
  add_biases(scores, sequence, options.sequence_bias);
  for (const auto& [token, bias] : options.logit_bias) {
    if (has_score(scores, token)) scores[token] += static_cast<float>(bias);
  }
  penalize(scores, history.source, 1 / options.encoder_repetition_penalty);
  penalize(scores, sequence, options.repetition_penalty);
  for (const auto& [token, penalty] : count_penalties(history, options)) {
    if (has_score(scores, token)) scores[token] -= static_cast<float>(penalty);
  }
  ban_ngrams(scores, sequence, sequence, options.no_repeat_ngram_size);
  ban_ngrams(scores, sequence, history.source, options.encoder_no_repeat_ngram_size);
  ban_words(scores, sequence, options.bad_words_ids, eos);
  if (history.must_go_on && !is_complete(history.allowed, eos)) ban(scores, eos);
  if (history.allowed.empty()) {
    if (sequence.size() == 1) force(scores, options.forced_bos_token_id);
    if (history.is_last) force(scores, options.forced_eos_token_id);
  }
  if (options.remove_invalid_values) make_finite(scores);
  if (const auto [start, factor] = options.exponential_decay_length_penalty;
      factor != 1 && history.generated > start) {
    favour(scores, eos, std::pow(factor, history.generated - start) - 1);
  }
  ban(scores, options.suppress_tokens);
  // The text begins after a forced first token.
  const bool starts_forced =
      std::ssize(sequence) - history.generated == 1 && !options.forced_bos_token_id.empty();
  if (history.generated == (starts_forced ? 1 : 0)) ban(scores, options.begin_suppress_tokens);
  if (const int64_t first = options.first_timestamp_token_id; first > 0 && has_score(scores, first))
    keep_timestamps_in_order(scores, sequence.last(history.generated), first,
                             eos.empty() ? 0 : eos[0]);
  keep_allowed(scores, history.allowed);
  // Only beams compare one row's scores with another's, so nothing else is changed by this.
  if (options.renormalize_logits && options.num_beams > 1 && !best_of(scores, 1).empty())
    log_softmax(scores);
}

std::optional<std::vector<ops::ScoreEdit>> process_by_edits(const History& history,
                                                            const SearchOptions& options,
                                                            const Ints& eos) {
  if (!options.sequence_bias.empty() || options.encoder_repetition_penalty != 1 ||
      options.no_repeat_ngram_size > 0 || options.encoder_no_repeat_ngram_size > 0 ||
      !options.bad_words_ids.empty() || !options.forced_bos_token_id.empty() ||
      !options.forced_eos_token_id.empty() || options.remove_invalid_values ||
      options.exponential_decay_length_penalty.second != 1 || options.first_timestamp_token_id > 0)
    return std::nullopt;
  std::map<int64_t, ops::ScoreEdit> by_token;
  for (const auto& [token, bias] : options.logit_bias)
    by_token[token].before = static_cast<float>(bias);
  for (const int64_t token : options.repetition_penalty != 1 ? history.sequence : Tokens())
    by_token[token].penalty = static_cast<float>(options.repetition_penalty);
  for (const auto& [token, penalty] : count_penalties(history, options))
    by_token[token].after = -static_cast<float>(penalty);
  for (const Tokens banned :
       {history.must_go_on ? Tokens(eos) : Tokens(), Tokens(options.suppress_tokens),
        history.generated == 0 ? Tokens(options.begin_suppress_tokens) : Tokens()}) {
    for (const int64_t token : banned) by_token[token].after = -HUGE_VALF;
  }
  std::vector<ops::ScoreEdit> edits;
  edits.reserve(by_token.size());
  for (const auto& [token, edit] : by_token)
    edits.emplace_back(edit).token = static_cast<float>(token);
  return edits;
}

}  // namespace onward::generation
