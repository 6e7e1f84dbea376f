// A batch of prompts that its owner advances a token at a time, and may change between steps.
#pragma once

#include "generation/engine.h"

namespace onward::generation {

/// A Generator serves one call at a time, and refuses a second. A call that is refused, or stopped,
/// changes no sequence. A sequence never holds the EOS that ended it.
///
/// Between calls it keeps its share of the engine's cache, unless other requests need the room.
///
/// With an encoder, the first tokens are the encoder's, and the sequences start with the decoder's
/// start token.
class Generator {
 public:
  Generator(std::shared_ptr<Engine> engine, std::shared_ptr<const SearchRules> rules);
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator() { close_jobs(); }

  /// Adds to each row, and runs the model. The first call decides the number of rows.
  void append(const std::vector<Ints>& rows, const RunOptions& options = {});
  /// Chooses one more token for each row. Does nothing once all have ended.
  void step(const RunOptions& options = {});
  /// Goes back to the first `length` tokens. A batch of several rows can only go back to 0.
  void rewind(int64_t length);
  /// Gives a value to an input of the model that generation does not know.
  void set_input(const std::string& name, const Tensor& value);

  bool is_done() const;
  /// Returns the longest prompt's length, plus what has been added since.
  int64_t length() const;
  /// Returns the latest step's token for each row, or the padding token for a row that had ended
  /// before.
  Ints next_tokens() const;
  /// Returns `num_return_sequences` sequences for each prompt, or the beams while a beam search is
  /// running.
  std::vector<Ints> sequences() const;

  /// Returns logits of shape [rows, count, vocabulary], for what follows each of the last `count`
  /// tokens. Until all rows have ended, those that have get zeros.
  Tensor logits(const RunOptions& options = {}, int64_t count = 1);
  /// Replaces the logits that the next step chooses from.
  void set_logits(const Tensor& logits, const RunOptions& options = {});

  int64_t computed_tokens() const;
  size_t cache_bytes() const;

 private:
  class Call;
  class Scoring;

  bool done() const;
  std::vector<Ints> all_rows() const;
  void close_jobs();
  /// Returns each search's logits for its live rows, or no tensor if it has none. A search that
  /// has draws gets the tokens that those choose instead.
  std::vector<Tensor> score(const std::vector<Search>& searches, int64_t count,
                            const RunOptions& options, std::vector<std::vector<Draw>> draws = {});
  /// Returns each search's draws for the next step, or none if any search needs its logits.
  std::vector<std::vector<Draw>> next_draws() const;
  Tensor all_logits(int64_t count, const RunOptions& options);
  /// Calls `visit(row, search, live row)` for each live row, where `row` counts all searches' rows.
  void for_each_live_row(FunctionRef<void(int64_t, size_t, int64_t)> visit) const;

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<const SearchRules> rules_;
  /// All rows share it, as they do in onnxruntime-genai.
  std::mt19937 random_;
  mutable std::atomic<bool> is_busy_ = false;

  std::vector<Search> searches_;
  /// Each holds the cache of the search with the same number.
  std::vector<std::shared_ptr<Scoring>> jobs_;
  /// Holds each search's logits, unless a step has used them up.
  std::vector<Tensor> logits_;
  std::shared_ptr<const ModelInputs> inputs_;
  Ints next_;
  int64_t prompts_ = 0;
  int64_t length_ = 0;
  int64_t computed_ = 0;
};

}  // namespace onward::generation
