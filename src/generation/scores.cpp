#include "generation/scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace onward::generation {
namespace {

/// In [0, 1). The standard's distributions differ from library to library; its generators do not.
double draw(std::mt19937& random) {
  const auto low = static_cast<double>(random());
  return std::min((low + static_cast<double>(random()) * 0x1p32) * 0x1p-64,
                  std::nextafter(1.0, 0.0));
}

/// The place of the weight within which their running sum reaches `target`.
size_t crossing(std::span<const double> weights, double target) {
  size_t last = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    last = i;
    if ((target -= weights[i]) <= 0) break;
  }
  return last;
}

double sum_of(std::span<const double> weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

}  // namespace

void penalize(std::span<float> scores, const Ints& sequence, const SearchOptions& options) {
  if (const auto penalty = static_cast<float>(options.repetition_penalty); penalty != 1) {
    std::vector<bool> seen(scores.size());
    for (const int64_t token : sequence) {
      if (token >= std::ssize(scores) || seen[token]) continue;
      seen[token] = true;
      scores[token] = scores[token] < 0 ? scores[token] * penalty : scores[token] / penalty;
    }
  }
  const int64_t prefix = options.no_repeat_ngram_size - 1;
  for (int64_t i = 0; prefix >= 0 && i + prefix < std::ssize(sequence); ++i) {
    if (std::equal(sequence.end() - prefix, sequence.end(), sequence.begin() + i))
      ban(scores, {sequence[i + prefix]});
  }
}

void ban(std::span<float> scores, const Ints& tokens) {
  for (const int64_t token : tokens) {
    if (token < std::ssize(scores)) scores[token] = -HUGE_VALF;
  }
}

void keep_only(std::span<float> scores, const Ints& tokens) {
  for (int64_t i = 0; i < std::ssize(scores); ++i)
    scores[i] = std::ranges::count(tokens, i) > 0 ? 0 : -HUGE_VALF;
}

void log_softmax(std::span<float> scores) {
  const float top = best_of(scores, 1)[0].score;
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - top);
  const auto logarithm = static_cast<float>(std::log(sum));
  for (float& score : scores) score = score - top - logarithm;
}

std::vector<Scored> best_of(std::span<const float> scores, int64_t count) {
  constexpr int64_t kBlock = 16;
  std::vector<Scored> heap;  // The worst is on top.
  float threshold = -HUGE_VALF;
  for (int64_t first = 0; first < std::ssize(scores); first += kBlock) {
    const int64_t end = std::min(first + kBlock, std::ssize(scores));
    if (end - first == kBlock) {  // A loop that the compiler makes vectors of.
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
  if (heap.empty()) {
    fail(ErrorCode::kFail,
         "no token can be chosen, since each is banned or has a score of NaN; loosen the search "
         "options, or check the model");
  }
  std::sort_heap(heap.begin(), heap.end());
  return heap;
}

int64_t sample(std::span<const float> scores, const SearchOptions& options, std::mt19937& random) {
  const bool has_top_k = options.top_k > 0 && options.top_k < std::ssize(scores);
  const bool has_top_p = options.top_p > 0 && options.top_p < 1;
  std::vector<Scored> best = best_of(scores, has_top_k ? options.top_k : 1);
  const auto weight_of = [&, top = best[0].score](float score) -> double {
    if (score == top) return 1;
    return score > -HUGE_VALF ? std::exp(static_cast<float>((score - top) / options.temperature))
                              : 0;
  };
  std::vector<double> weights;
  const auto weigh_best = [&] {
    weights.clear();
    for (const Scored& each : best) weights.push_back(weight_of(each.score));
    return sum_of(weights);
  };

  double total = 0;
  if (has_top_k) {
    total = weigh_best();
  } else {
    std::ranges::transform(scores, std::back_inserter(weights), weight_of);
    total = sum_of(weights);
    if (!has_top_p) return static_cast<int64_t>(crossing(weights, draw(random) * total));
    // Few tokens mostly make up the share, so few need be sorted.
    for (int64_t count = 1; weigh_best() < options.top_p * total && std::ssize(best) == count;)
      best = best_of(scores, count *= 32);
  }
  if (has_top_p) weights.resize(crossing(weights, options.top_p * total) + 1);
  return best[crossing(weights, draw(random) * sum_of(weights))].index;
}

}  // namespace onward::generation
