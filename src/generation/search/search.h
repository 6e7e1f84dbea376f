// Choosing the tokens that follow one prompt, given their logits.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <random>

#include "base/memory/tensor.h"
#include "generation/search/beam_search.h"
#include "generation/search/processors.h"

namespace onward::generation {

/// A StopMatcher says whether the last of these tokens completes one of the options'
/// `stop_strings`. Only the owner of a tokenizer can tell. It is given just the end of a sequence,
/// which is enough to hold them.
using StopMatcher = std::function<bool(const Ints& tokens)>;

/// A Guide holds text to a grammar. It is given a row's number and all that the row has generated,
/// and returns a bit for each token that may come next, from the low bits of the first byte up.
using Guide = std::function<std::string(int64_t row, const Ints& generated)>;

/// SearchRules hold what all the searches of one call have in common.
struct SearchRules {
  /// Its `max_length` is never 0.
  SearchOptions options;
  Ints eos;
  StopMatcher matcher = {};
  Guide guide = {};
};

enum class Finish : uint8_t { kNo, kEos, kLength, kStop };

/// A Choice is what one step did to one row. An EOS is not added to the row.
struct Choice {
  int64_t row;
  /// This is -1 if the row has ended without another token.
  int64_t token;
  Finish finish = Finish::kNo;
  // With the option `logprobs`, these two hold the model's own log-probabilities, from before any
  // option changed them.
  float logprob = 0;
  std::vector<Scored> likeliest = {};
};

/// Returns the generator for a search's sample with this number.
std::mt19937 seeded_generator(uint64_t seed, int64_t sample = 0);
/// Returns the options' seed, or else a new one.
uint64_t seed_of(const SearchOptions& options);

/// A Search starts with one row, which its first step turns into one for each sample or beam.
class Search {
 public:
  struct Start {
    Ints prompt;
    /// This is the encoder's input, if the model has an encoder.
    Ints source = {};
    int64_t samples = 1;
    /// The limits on the length count this many more tokens than the prompt has.
    int64_t padding = 0;
    /// The guide knows the rows by their numbers plus this.
    int64_t first_row = 0;
  };

  Search(std::shared_ptr<const SearchRules> rules, Start start);

  const std::vector<Ints>& rows() const { return rows_; }
  const Ints& source() const { return start_.source; }
  int64_t prompt_length() const { return std::ssize(start_.prompt); }
  bool is_live(int64_t row) const { return finishes_[row] == Finish::kNo; }
  std::vector<Ints> live_rows() const;
  bool is_done() const;
  /// Returns how many more tokens a row can gain.
  int64_t room() const;

  /// This gives a row's generator.
  using Generators = FunctionRef<std::mt19937&(int64_t)>;

  /// Returns how a device can choose the next token of each live row, and for a single row also the
  /// token after each of `draft`'s. It returns nothing if the search needs the logits themselves.
  /// `advance` takes from the generators again, so these must be copies.
  std::vector<Draw> draws(Tokens draft, Generators random) const;
  /// `answer` has the logits of each live row, which are overwritten, or the tokens that a device
  /// has chosen by `draws`. Returns a choice for each row that was live, or for each beam. If it
  /// throws, the search must not be used again.
  std::vector<Choice> advance(const Tensor& answer, Generators random);
  /// Ends a row, unless it is a beam.
  void stop(int64_t row);
  /// Goes back to the first tokens of its only row.
  void rewind(int64_t length);

  /// Once it is done, returns `num_return_sequences` whole sequences, and why each has ended.
  std::vector<std::pair<Ints, Finish>> results() const;

 private:
  int64_t length() const { return prompt_length() + start_.padding + generated_; }
  /// The sequence is a row's, with `drafted` more tokens.
  History history_of(Tokens sequence, int64_t drafted) const;
  void constrain(std::span<float> scores, int64_t row) const;
  bool completes_stop_string(Tokens sequence, int64_t token) const;
  Choice choice_of(int64_t row, Tokens sequence, int64_t token) const;
  std::vector<Choice> choose_tokens(std::span<float> logits, Generators random);
  std::vector<Choice> accept_tokens(Tokens tokens, Generators random) const;
  std::vector<Choice> advance_beams(std::span<float> logits, bool is_last);

  std::shared_ptr<const SearchRules> rules_;
  Start start_;
  std::vector<Ints> rows_;
  std::vector<Finish> finishes_;
  std::optional<BeamSearch> beams_;
  int64_t generated_ = 0;
  std::chrono::steady_clock::time_point started_at_ = std::chrono::steady_clock::now();
};

}  // namespace onward::generation
