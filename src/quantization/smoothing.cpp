#include "quantization/smoothing.h"

#include <cmath>
#include <numeric>

#include "quantization/scaling.h"

namespace onward::quantization {
namespace {

/// A row's largest weight gets about this code, once its pairs have been kept from saturating.
constexpr double kUsualLevels = 100;

/// WeightPeaks holds the largest weight for each input channel, in some of a product's rows.
class WeightPeaks {
 public:
  WeightPeaks(const Layer& layer, Team& team) : taps_(layer.taps()) {
    constexpr int64_t kSampledRows = 128;
    const Tensor rows = read_rows(layer.matrix(), team);
    const int64_t depth = rows.shape()[1];
    stride_ = ceil_div(rows.shape()[0], kSampledRows);
    for (int64_t row = 0; row < rows.shape()[0]; row += stride_) {
      std::vector<float> peaks(depth / taps_);
      const float* weight = rows.data<float>() + row * depth;
      for (float& peak : peaks) {
        for (int64_t tap = 0; tap < taps_; ++tap) peak = std::max(peak, std::abs(*weight++));
      }
      rows_.push_back({layer.first_channel(row), std::move(peaks)});
    }
  }

  /// Returns the variance that rounding the weights adds to the results, in all. `powers` are the
  /// mean squares of the divided channels.
  double noise(std::span<const float> divisors, std::span<const float> powers) const {
    double total = 0;
    for (const auto& [first, peaks] : rows_) {
      float peak = 0;
      float power = 0;
      for (size_t c = 0; c < peaks.size(); ++c) {
        peak = std::max(peak, peaks[c] * divisors[first + c]);
        power += powers[first + c];
      }
      total += std::pow(peak / kUsualLevels, 2) / 12 * power;
    }
    return total * static_cast<double>(taps_ * stride_);
  }

 private:
  struct Row {
    int64_t first_channel;
    std::vector<float> peaks;
  };

  int64_t taps_;
  int64_t stride_ = 1;
  std::vector<Row> rows_;
};

/// Raises the numbers that are below this share of their median to that, and divides all by it.
std::vector<float> with_floor(std::vector<float> numbers, double share) {
  std::vector<float> sorted = numbers;
  std::erase(sorted, 0.0F);
  std::ranges::sort(sorted);
  const double median = sorted.empty() ? 1 : sorted[sorted.size() / 2];
  for (float& x : numbers) x = static_cast<float>(std::max(x / median, share));
  return numbers;
}

/// The sites share their channels.
class DivisorSearch {
 public:
  DivisorSearch(const std::vector<Layer>& layers, std::span<Site* const> sites, Team& team)
      : sites_(sites) {
    for (const Site* site : sites) {
      std::vector<WeightPeaks>& own = weights_.emplace_back();
      for (const size_t reader : site->readers) own.emplace_back(layers[reader], team);
    }
  }

  /// Returns nothing unless the noise falls by this factor.
  std::vector<float> best(double least_gain, Team& team) const {
    const size_t count = sites_[0]->histograms.size();
    std::vector<float> peaks(count);
    std::vector<float> sizes(count);
    for (const Site* site : sites_) {
      const float top = std::ranges::max(site->histograms, {}, &Histogram::peak).peak();
      const double total = std::accumulate(site->importance.begin(), site->importance.end(), 0.0);
      for (size_t c = 0; top > 0 && total > 0 && c < count; ++c) {
        peaks[c] = std::max(peaks[c], site->histograms[c].peak() / top);
        sizes[c] = std::max(sizes[c], static_cast<float>(std::sqrt(site->importance[c] / total)));
      }
    }
    // A channel that was quiet on these examples must still have room on others.
    peaks = with_floor(std::move(peaks), 0.5);
    sizes = with_floor(std::move(sizes), 0.25);

    std::vector<std::vector<float>> candidates = {std::vector<float>(count, 1)};
    for (const float alpha : {0.25F, 0.4F, 0.55F, 0.7F, 0.85F}) {
      for (const float beta : {0.0F, 1 - alpha}) {
        std::vector<float>& divisors = candidates.emplace_back(count);
        for (size_t c = 0; c < count; ++c)
          divisors[c] = std::pow(peaks[c], alpha) / std::pow(sizes[c], beta);
      }
    }
    std::vector<double> noises(candidates.size());
    team.for_each(std::ssize(candidates),
                  [&](int64_t i, int) { noises[i] = relative_noise(candidates[i]); });
    const auto least = std::ranges::min_element(noises);
    if (!(*least * least_gain < noises[0])) return {};
    return candidates[least - noises.begin()];
  }

 private:
  double relative_noise(std::span<const float> divisors) const {
    double total = 0;
    for (size_t i = 0; i < sites_.size(); ++i) {
      const Site& site = *sites_[i];
      std::vector<float> powers(divisors.size());
      for (size_t c = 0; c < powers.size(); ++c)
        powers[c] =
            static_cast<float>(site.histograms[c].mean_square()) / divisors[c] / divisors[c];
      double noise = best_coding(site, divisors).noise;
      for (const WeightPeaks& each : weights_[i]) noise += each.noise(divisors, powers);
      if (noise > 0) total += noise / signal_power(site);
    }
    return total;
  }

  std::span<Site* const> sites_;
  std::vector<std::vector<WeightPeaks>> weights_;
};

}  // namespace

void smooth(std::vector<Layer>& layers, std::vector<Site>& sites, const Job& job) {
  // A Mul costs a pass over the values. Between convolutions it also keeps them from staying codes.
  constexpr double kLeastGainOfMul = 1.2;
  constexpr double kLeastGainOfMulBeforeConv = 2;

  Team team(job.session.threads);
  std::vector<std::pair<Stream, std::vector<float>>> chosen;
  std::vector<bool> is_done(sites.size());
  for (size_t i = 0; i < sites.size(); ++i) {
    job.report("Smoothing", i, sites.size());
    const std::vector<size_t>& readers = sites[i].readers;
    if (is_done[i] ||
        !std::ranges::all_of(readers, [&](size_t reader) { return can_scale(layers[reader]); })) {
      continue;
    }
    const std::optional<Stream> found = find_stream(layers, readers[0]);
    const Stream stream = found.value_or(Stream{readers});
    std::vector<Site*> members;
    for (size_t k = 0; k < sites.size(); ++k) {
      if (std::ranges::count(stream.readers, sites[k].readers[0]) == 0) continue;
      members.push_back(&sites[k]);
      is_done[k] = true;
    }
    const bool is_conv = layers[readers[0]].kind == Layer::Kind::kConv;
    const double least_gain = found ? 1 : is_conv ? kLeastGainOfMulBeforeConv : kLeastGainOfMul;
    std::vector<float> divisors = DivisorSearch(layers, members, team).best(least_gain, team);
    if (divisors.empty()) continue;
    for (Site* member : members) member->divisors = divisors;
    chosen.emplace_back(stream, std::move(divisors));
  }
  for (const auto& [stream, divisors] : chosen) divide_stream(layers, stream, divisors);
}

}  // namespace onward::quantization
