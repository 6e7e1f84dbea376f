// What transformers calls logits processors: changes to a row's scores before a token is chosen.
#pragma once

#include <optional>

#include "generation/search/draw.h"
#include "generation/search/scores.h"
#include "generation/search/search_options.h"

namespace onward::generation {

/// A History is what the logits processors know about the row that gets the next token.
struct History {
  Tokens sequence;
  /// This is the encoder's input, or else the prompt.
  Tokens source;
  /// This many of the sequence's tokens came after its prompt.
  int64_t generated;
  /// Says whether the sequence is too short to end.
  bool must_go_on;
  /// Says whether there is room for just one more token.
  bool is_last;
  /// Unless it is empty, this has a bit for each token that a grammar allows, from the low bits up.
  std::string_view allowed = {};
};

/// Applies those that the options switch on, in transformers' order.
void process(std::span<float> scores, const History& history, const SearchOptions& options,
             const Ints& eos);

/// Returns the edits that do the same, unless some processor that is on has no such form. The
/// history must have no grammar.
std::optional<std::vector<ops::ScoreEdit>> process_by_edits(const History& history,
                                                            const SearchOptions& options,
                                                            const Ints& eos);

}  // namespace onward::generation
