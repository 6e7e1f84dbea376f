// The loop: from prompts to sequences, a token at a time.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <random>

#include "generation/beam_search.h"
#include "generation/decoder.h"

namespace onward::generation {

/// A StopMatcher says whether the last of these tokens completes one of the options'
/// `stop_strings`. Only the owner of a tokenizer can tell. It is given just the end of a sequence,
/// which is enough to hold them.
using StopMatcher = std::function<bool(const Ints& tokens)>;

/// A Generator serves one call at a time, and refuses a second. A call that is refused, or stopped,
/// changes no sequence. A sequence never holds the EOS that ended it.
///
/// With an encoder, the first tokens are the encoder's, and the sequences start with the decoder's
/// start token.
class Generator {
 public:
  Generator(std::shared_ptr<const LanguageModel> model, const SearchOptions& options,
            StopMatcher matcher = {});

  /// Drops the sequences, but keeps the cache for what the next ones have in common with them.
  void restart(const SearchOptions& options, StopMatcher matcher = {});
  /// Adds to each row, and runs the model. The first call decides the number of rows.
  void append(const std::vector<Ints>& rows, const RunOptions& options = {});
  /// Chooses one more token for each row. Does nothing once all have ended.
  void step(const RunOptions& options = {});
  /// Goes back to the first `length` tokens. A batch of several rows can only go back to 0.
  void rewind(int64_t length);
  void set_input(const std::string& name, const Tensor& value);

  bool is_done() const;
  /// Returns the longest prompt's length, plus what has been added since.
  int64_t length() const;
  /// Returns the latest step's token for each row, or the padding token for a row that had ended
  /// before.
  Ints next_tokens() const;
  /// Returns whether each row has met an EOS or a stop string.
  std::vector<bool> ended() const;
  /// Returns `num_return_sequences` sequences for each prompt, or the beams while a beam search is
  /// running.
  std::vector<Ints> sequences() const;

  /// Returns logits of shape [rows, count, vocabulary], for what follows each of the last `count`
  /// tokens.
  Tensor logits(const RunOptions& options = {}, int64_t count = 1);
  /// Replaces the logits that the next step chooses from.
  void set_logits(const Tensor& logits, const RunOptions& options = {});

  int64_t computed_tokens() const;
  size_t cache_bytes() const;

 private:
  class Turn;

  void reset();
  bool done() const;
  int64_t limit() const;
  std::vector<Tokens> live_rows() const;
  const Tensor& current_logits(const RunOptions& options);
  void constrain(std::span<float> scores, int64_t row) const;
  bool completes_stop_string(Tokens sequence, int64_t token) const;
  void follow(const Ints& parents);
  /// Returns whether any row grew.
  bool choose_tokens(const Tensor& scores);
  void advance_beams(const Tensor& scores, bool is_last);

  std::shared_ptr<const LanguageModel> model_;
  SearchOptions options_;
  StopMatcher matcher_;
  Decoder decoder_;
  std::mt19937 random_;
  mutable std::atomic<bool> is_busy_ = false;

  /// Holds the encoder's input for each prompt.
  std::vector<Ints> sources_;
  std::vector<Ints> rows_;
  std::vector<bool> ended_;
  Ints next_;
  std::vector<BeamSearch> beams_;
  /// Holds the logits for `rows_`, unless a step has used them up.
  std::optional<Tensor> logits_;
  int64_t prompts_ = 0;
  int64_t length_ = 0;
  /// Counts the tokens generated since the latest `append`.
  int64_t generated_ = 0;
  std::chrono::steady_clock::time_point appended_at_;
  bool is_out_of_time_ = false;
};

}  // namespace onward::generation
