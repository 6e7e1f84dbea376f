// Speculation without a second model: a sequence that has begun to repeat itself is guessed to go
// on doing so.
#pragma once

#include "generation/search/scores.h"

namespace onward::generation {

/// A wrong guess costs a row in each matrix product. So a PromptLookup guesses further the longer
/// the repetition is already, and wants a longer one after each draft that was of no use.
class PromptLookup {
 public:
  /// Returns at most `most` tokens that may follow the sequence, as a part of it.
  Tokens draft(Tokens sequence, int64_t most) const;
  /// Hears how many tokens of a draft were right.
  void record(int64_t accepted);

 private:
  static constexpr int64_t kShortestMatch = 3;

  int64_t shortest_match_ = kShortestMatch;
};

}  // namespace onward::generation
