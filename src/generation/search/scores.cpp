#include "generation/search/scores.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace onward::generation {

void log_softmax(std::span<float> scores) {
  const float top = the_best(scores).score;
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - top);
  const auto logarithm = static_cast<float>(std::log(sum));
  for (float& score : scores) score = score - top - logarithm;
}

std::vector<Scored> best_of(std::span<const float> scores, int64_t count) {
  constexpr int64_t kBlock = 64;
  std::vector<Scored> heap;  // The worst is on top.
  float threshold = -HUGE_VALF;
  for (int64_t first = 0; count > 0 && first < std::ssize(scores); first += kBlock) {
    const int64_t end = std::min<int64_t>(first + kBlock, std::ssize(scores));
    if (end - first == kBlock) {  // The compiler vectorizes a loop of fixed length.
      int better = 0;
      for (int64_t i = 0; i < kBlock; ++i) better |= scores[first + i] > threshold ? 1 : 0;
      if (better == 0) continue;
    }
    for (int64_t i = first; i < end; ++i) {
      if (!(scores[i] > threshold)) continue;
      heap.push_back({scores[i], i});
      std::push_heap(heap.begin(), heap.end());
      if (std::ssize(heap) > count) {
        std::pop_heap(heap.begin(), heap.end());
        heap.pop_back();
      }
      if (std::ssize(heap) == count) threshold = heap.front().score;
    }
  }
  std::sort_heap(heap.begin(), heap.end());
  return heap;
}

Scored the_best(std::span<const float> scores) {
  const std::vector<Scored> best = best_of(scores, 1);
  if (best.empty()) fail_without_choice();
  return best[0];
}

void fail_without_choice() {
  fail(ErrorCode::kFail,
       "no token can be chosen, since each is banned or has a score of NaN; loosen the search "
       "options, or check the model");
}

}  // namespace onward::generation
