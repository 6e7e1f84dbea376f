// One row's scores, and the best of them.
#pragma once

#include <span>

#include "base/shape.h"

namespace onward::generation {

using Tokens = std::span<const int64_t>;

struct Scored {
  float score;
  int64_t index;

  /// The better comes first, and of equal ones the earlier.
  friend bool operator<(const Scored& a, const Scored& b) {
    return a.score != b.score ? a.score > b.score : a.index < b.index;
  }
};

/// Returns the best `count` scores in order, leaving out minus infinity and NaN.
std::vector<Scored> best_of(std::span<const float> scores, int64_t count);
/// Throws if each is minus infinity or NaN.
Scored the_best(std::span<const float> scores);
[[noreturn]] void fail_without_choice();

void log_softmax(std::span<float> scores);

}  // namespace onward::generation
