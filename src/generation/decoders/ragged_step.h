#pragma once

#include "generation/decoders/paged_cache.h"
#include "generation/model/step_feeds.h"
#include "ops/attention/paged_attention.h"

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

  /// Returns a measure of the memory that the step takes if it gathers its cache.
  int64_t gathered_size() const;
  int64_t logit_count() const { return std::ssize(picked_); }
  /// Returns whether some logits have no draw, so that the host needs them.
  bool needs_logits() const { return std::ranges::count(draws_, nullptr) > 0; }

 private:
  int64_t table_width() const;
  int64_t longest_span() const;
  Tensor block_tables() const;
  Tensor query_tokens() const;
  Tensor query_places() const;
  Tensor filled_slots() const;
  Tensor draw_settings() const;
  Tensor score_edits() const;

  Ints tokens_;
  Ints positions_;
  Ints adapters_;
  Ints slots_;
  std::vector<ops::TokenSpan> spans_;
  Ints states_;
  Ints picked_;
  std::vector<const Ints*> tables_;
  std::vector<const Draw*> draws_;
};

}  // namespace onward::generation
