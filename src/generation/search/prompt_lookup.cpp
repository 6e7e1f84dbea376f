#include "generation/search/prompt_lookup.h"

#include <algorithm>

namespace onward::generation {
namespace {

/// A longer repetition is no better a sign.
constexpr int64_t kLongestMatch = 16;

}  // namespace

Tokens PromptLookup::draft(Tokens sequence, int64_t most) const {
  const int64_t size = std::ssize(sequence);
  Tokens best;
  int64_t longest = shortest_match_ - 1;
  // The latest of the longest matches wins, unless an earlier one has more to draft from.
  for (int64_t end = size - 1; end > 0 && most > 0; --end) {
    int64_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           sequence[end - 1 - length] == sequence[size - 1 - length])
      ++length;
    const int64_t count = std::min({most, length - 1, size - end});
    if (length < longest || (length == longest && (best.empty() || count <= std::ssize(best))))
      continue;
    longest = length;
    best = sequence.subspan(end, count);
    if (length == kLongestMatch && count == std::min(most, length - 1)) break;
  }
  return best;
}

void PromptLookup::record(int64_t accepted) {
  shortest_match_ = accepted > 0 ? std::max(shortest_match_ - accepted, kShortestMatch)
                                 : std::min(shortest_match_ + 1, kLongestMatch);
}

}  // namespace onward::generation
