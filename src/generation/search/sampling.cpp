#include "generation/search/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace onward::generation {
namespace {

/// Weights are in proportion to the tokens' probabilities. A token that has been cut has 0.
using Weights = std::vector<double>;

/// Top-H looks at this many of the best tokens, as in transformers.
constexpr int64_t kTopHCandidates = 100;

/// Draws a number in [0, 1). The standard's distributions differ from library to library, but its
/// generators do not.
double draw(std::mt19937& random) {
  const auto low = static_cast<double>(random());
  return std::min((low + static_cast<double>(random()) * 0x1p32) * 0x1p-64,
                  std::nextafter(1.0, 0.0));
}

/// Returns the position of the weight within which their running sum reaches `target`.
size_t crossing(const Weights& weights, double target) {
  size_t last = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    last = i;
    if ((target -= weights[i]) <= 0) break;
  }
  return last;
}

double sum_of(const Weights& weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

double entropy_term(double probability) {
  return probability > 0 ? -probability * std::log(probability) : 0;
}

double entropy_of(const Weights& weights) {
  const double total = sum_of(weights);
  double entropy = 0;
  for (const double weight : weights) entropy += entropy_term(weight / total);
  return entropy;
}

/// Returns how many of the sorted weights together have at most this share of the entropy.
int64_t count_within_entropy(const Weights& sorted, double share) {
  const double total = sum_of(sorted);
  const double most = share * entropy_of(sorted);
  double entropy = 0;
  const auto first_beyond = std::ranges::find_if(
      sorted, [&](double weight) { return (entropy += entropy_term(weight / total)) > most; });
  return std::max<int64_t>(first_beyond - sorted.begin(), 1);
}

/// The heaviest always stays.
void cut_below(Weights& weights, double least) {
  least = std::min(least, std::ranges::max(weights));
  std::ranges::replace_if(
      weights, [&](double weight) { return weight < least; }, 0);
}

/// Keeps the tokens whose surprise is nearest to the entropy, until they have this probability.
void keep_typical(Weights& weights, double mass) {
  const double total = sum_of(weights);
  const double entropy = entropy_of(weights);
  const auto distance = [&](double weight) { return std::abs(std::log(weight / total) + entropy); };
  std::vector<std::pair<double, double>> nearest;
  for (const double weight : weights) {
    if (weight > 0) nearest.emplace_back(distance(weight), weight);
  }
  std::ranges::sort(nearest);
  double missing = mass * total;
  const auto last = std::find_if(nearest.begin(), nearest.end() - 1,
                                 [&](const auto& each) { return (missing -= each.second) <= 0; });
  std::ranges::replace_if(
      weights, [&](double weight) { return weight > 0 && distance(weight) > last->first; }, 0);
}

bool is_fraction(double x) { return x > 0 && x < 1; }

/// Applies the cuts that do not need the weights in order.
void cut_by_probability(Weights& weights, const SearchOptions& options) {
  if (options.min_p > 0) cut_below(weights, options.min_p * std::ranges::max(weights));
  if (is_fraction(options.typical_p)) keep_typical(weights, options.typical_p);
  if (is_fraction(options.epsilon_cutoff))
    cut_below(weights, options.epsilon_cutoff * sum_of(weights));
  if (const double eta = options.eta_cutoff; is_fraction(eta)) {
    const double least = std::min(eta, std::sqrt(eta) * std::exp(-entropy_of(weights)));
    cut_below(weights, least * sum_of(weights));
  }
}

}  // namespace

int64_t sample(std::span<const float> scores, const SearchOptions& options, std::mt19937& random) {
  const int64_t top_k = options.top_k < std::ssize(scores) ? options.top_k : 0;
  // These are the tokens that the weights are for. The list is empty while they are for the whole
  // vocabulary.
  std::vector<Scored> best = best_of(scores, options.top_h > 0 ? kTopHCandidates : top_k);
  const float top = best.empty() ? the_best(scores).score : best[0].score;
  const auto weight_of = [&](float score) -> double {
    if (score == top) return 1;
    return score > -HUGE_VALF ? std::exp(static_cast<float>((score - top) / options.temperature))
                              : 0;
  };
  Weights weights;
  const auto weigh_best = [&] {
    weights.clear();
    for (const Scored& each : best) weights.push_back(weight_of(each.score));
    return sum_of(weights);
  };
  if (best.empty()) {
    std::ranges::transform(scores, std::back_inserter(weights), weight_of);
  } else {
    weigh_best();
  }

  if (options.top_h > 0) {
    const int64_t kept = count_within_entropy(weights, options.top_h);
    weights.resize(top_k > 0 ? std::min(kept, top_k) : kept);
  }
  if (is_fraction(options.top_p)) {
    const double wanted = options.top_p * sum_of(weights);
    // Few tokens mostly make up the share, so few need be sorted.
    for (int64_t count = best.empty() ? 1 : 0; count > 0;) {
      best = best_of(scores, count);
      count = weigh_best() < wanted && std::ssize(best) == count ? count * 32 : 0;
    }
    weights.resize(crossing(weights, wanted) + 1);
  }
  cut_by_probability(weights, options);
  const size_t position = crossing(weights, draw(random) * sum_of(weights));
  return best.empty() ? static_cast<int64_t>(position) : best[position].index;
}

bool suits_token_draw(const SearchOptions& options) {
  return !options.samples() ||
         (options.top_h <= 0 && !is_fraction(options.typical_p) &&
          !is_fraction(options.epsilon_cutoff) && !is_fraction(options.eta_cutoff));
}

ops::TokenDraw token_draw(const SearchOptions& options, std::mt19937& random) {
  // In float32, a share just below 1 must not become 1, which would change the order of the sum.
  const float top_p = std::min(static_cast<float>(options.top_p), std::nextafter(1.0F, 0.0F));
  return {static_cast<float>(options.temperature), static_cast<float>(options.top_k),
          is_fraction(options.top_p) ? top_p : 1, static_cast<float>(options.min_p),
          static_cast<float>(draw(random))};
}

}  // namespace onward::generation
