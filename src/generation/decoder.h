// A language model, with the memory of what it has read.
#pragma once

#include "generation/caches.h"
#include "generation/language_model.h"
#include "generation/scores.h"

namespace onward::generation {

/// A Decoder is asked about whole sequences, and computes only what its caches do not hold. So
/// appending, rewinding and taking up an earlier chat are all one thing. A call that fails leaves
/// it usable.
class Decoder {
 public:
  /// A step takes at most `chunk` tokens of each row, or a default number if that is 0.
  Decoder(const LanguageModel& model, int64_t chunk)
      : model_(&model), chunk_(chunk), caches_(model.layout(), model.step()) {}

  void set_chunk(int64_t chunk) { chunk_ = chunk; }
  /// Gives a value to an input of the model that generation does not know.
  void set_input(const std::string& name, const Tensor& value);

  /// Runs the encoder, which starts a new batch.
  void encode(const std::vector<Ints>& sources, const RunOptions& options);

  /// Returns logits of shape [rows, count, vocabulary], for what follows each of the last `count`
  /// tokens of each sequence. The row of an empty sequence holds nothing of use.
  Tensor logits(const std::vector<Tokens>& sequences, const RunOptions& options, int64_t count = 1);

  /// Row i goes on from what was row `parents[i]`. Unless the number of rows changes, each parent
  /// must be its own.
  void follow(const Ints& parents);

  /// Returns how many tokens have gone through the model.
  int64_t computed_tokens() const { return computed_; }
  size_t cache_bytes() const { return caches_.bytes(); }

 private:
  void clear(size_t rows);
  /// Forgets what differs from the sequences, and their last `count` tokens. Returns what is left
  /// to read.
  std::vector<Tokens> rewind_to_match(const std::vector<Tokens>& sequences, int64_t count);
  int64_t count_steps(int64_t rows, int64_t width) const;
  /// Runs one step. `block` has a row for each sequence, padded to one length. The last `scored`
  /// tokens of each get logits.
  Tensor step(const std::vector<Ints>& block, int64_t scored, const RunOptions& options);

  const LanguageModel* model_;
  int64_t chunk_;
  Caches caches_;
  /// Holds, for each row, the token in each slot of its cache, or a mark for padding.
  std::vector<Ints> slots_;
  /// Says whether the caches are of sequences beyond the model's short context.
  bool is_long_ = false;
  std::map<std::string, Tensor> inputs_;
  int64_t computed_ = 0;
};

}  // namespace onward::generation
