#pragma once

#include "generation/decoders/paged_cache.h"
#include "generation/model/step_feeds.h"

namespace onward::generation {

/// A RaggedStep gathers the inputs of one paged step.
class RaggedStep {
 public:
  /// Adds the next tokens of a sequence. Those from position `scored` on get logits. Unless `draws`
  /// is empty, it has one for each position from there on. All must outlive the step.
  void add(const PagedSequence& sequence, Tokens more, int64_t scored, std::span<const Draw> draws);
  /// If each sequence has just one token, repeats the last until their number is one of a few.
  void pad();
  void feed(Feeds& feeds) const;

  int64_t logit_count() const { return std::ssize(picked_); }
  /// Returns whether some logits have no draw, so that the host needs them.
  bool needs_logits() const { return std::ranges::count(draws_, nullptr) > 0; }

 private:
  Tensor block_tables() const;
  Tensor draw_settings() const;
  Tensor score_edits() const;

  Ints tokens_;
  Ints positions_;
  Ints slots_;
  Ints spans_;
  Ints states_;
  Ints picked_;
  std::vector<const Ints*> tables_;
  std::vector<const Draw*> draws_;
};

}  // namespace onward::generation
