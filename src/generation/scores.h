// From one row's scores to its next token.
#pragma once

#include <random>
#include <span>

#include "base/shape.h"
#include "generation/search_options.h"

namespace onward::generation {

/// Applies the repetition penalty and the ban on repeated n-grams.
void penalize(std::span<float> scores, const Ints& sequence, const SearchOptions& options);

/// The others get minus infinity.
void keep_only(std::span<float> scores, const Ints& tokens);
void ban(std::span<float> scores, const Ints& tokens);

void log_softmax(std::span<float> scores);

struct Scored {
  float score;
  int64_t index;

  /// The better comes first, and of equal ones the earlier.
  friend bool operator<(const Scored& a, const Scored& b) {
    return a.score != b.score ? a.score > b.score : a.index < b.index;
  }
};

/// The best `count`, in order, but none that is minus infinity or NaN. Throws if that leaves none.
std::vector<Scored> best_of(std::span<const float> scores, int64_t count);

/// Top-k, temperature and top-p, and then a draw.
int64_t sample(std::span<const float> scores, const SearchOptions& options, std::mt19937& random);

}  // namespace onward::generation
