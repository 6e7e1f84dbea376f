#include "quantization/calibration.h"

#include <cmath>

#include "quantization/draft.h"

namespace onward::quantization {
namespace {

constexpr double kSteps = 255;

void add_importance(Site& site, const Layer& layer, Team& team) {
  const Tensor rows = read_rows(layer.matrix(), team);
  const int64_t depth = rows.shape()[1];
  const int64_t per_group = rows.shape()[0] / layer.groups();
  const int64_t taps = layer.taps();
  for (int64_t first = 0; first < rows.shape()[0]; first += per_group) {
    std::vector<float> squares(depth);
    for (int64_t row = first; row < first + per_group; ++row) {
      const float* weights = rows.data<float>() + row * depth;
      for (int64_t k = 0; k < depth; ++k) squares[k] += weights[k] * weights[k];
    }
    const int64_t channel = layer.first_channel(first);
    for (int64_t k = 0; k < depth; ++k) site.importance[channel + k / taps] += squares[k];
  }
}

double coding_noise(const Site& site, std::span<const float> divisors, double low, double high) {
  // Clipping hits the few numbers that often matter most, where rounding averages out.
  constexpr double kClippingPenalty = 4;
  const double step = (high - low) / kSteps;
  double noise = 0;
  for (size_t c = 0; c < divisors.size(); ++c) {
    const Histogram& own = site.histograms[c];
    const double own_step = step * divisors[c];
    // A zero is exact, and a number that is rounded to zero is its own error.
    const double rounding =
        std::min(own.per_number(static_cast<double>(own.nonzero)) * own_step * own_step / 12,
                 own.mean_square());
    const double clipping = own.clipping_error(low * divisors[c], high * divisors[c]);
    noise += site.importance[c] * (rounding + kClippingPenalty * clipping);
  }
  return noise;
}

}  // namespace

std::vector<Site> observe_sites(const Model& model, const std::vector<Layer>& layers,
                                FunctionRef<bool(size_t)> select, const Job& job) {
  std::vector<Site> sites;
  Values inputs;
  for (std::vector<size_t>& readers : group_by_input(layers, select)) {
    inputs.push_back(layers[readers[0]].input());
    sites.push_back({std::move(readers)});
  }
  if (sites.empty()) return sites;

  Draft draft(model, inputs);
  Builder b(draft.graph());
  Values outputs = draft.graph().outputs();
  for (size_t i = 0; i < sites.size(); ++i)
    outputs[i] = b(outputs[i]).transpose(layers[sites[i].readers[0]].to_channels_last());
  draft.graph().set_outputs(outputs);
  const Runner runner = std::move(draft).compile(job);
  for (size_t i = job.held_out; i < job.example_count; ++i) {
    job.report("Calibrating", i - job.held_out, job.example_count - job.held_out);
    const Example example = job.example(i);
    const std::vector<Tensor> values = runner(example);
    Team team(job.session.threads);
    for (size_t k = 0; k < sites.size(); ++k) {
      if (add_to(sites[k].histograms, values[k], team)) continue;
      fail(ErrorCode::kInvalidArgument,
           "on {}, the layer '{}' gets a NaN or a huge number; mend or remove that", example.name,
           layers[sites[k].readers[0]].name());
    }
  }

  Team team(job.session.threads);
  for (Site& site : sites) {
    site.divisors.assign(site.histograms.size(), 1);
    site.importance.assign(site.histograms.size(), 0);
    for (const size_t reader : site.readers) add_importance(site, layers[reader], team);
  }
  return sites;
}

InputCoding best_coding(const Site& site, std::span<const float> divisors) {
  double lowest = 0;
  double highest = 0;
  for (size_t c = 0; c < divisors.size(); ++c) {
    lowest = std::min<double>(lowest, site.histograms[c].lowest / divisors[c]);
    highest = std::max<double>(highest, site.histograms[c].highest / divisors[c]);
  }
  lowest *= Histogram::kHeadroom;
  highest *= Histogram::kHeadroom;
  InputCoding best = {1, 0, 0};
  if (highest - lowest < 1e-30) return best;
  best.noise = INFINITY;
  // The noise falls as the range narrows, until clipping costs more than finer steps gain.
  for (double limit = std::max(-lowest, highest);; limit *= 0.9) {
    const double low = std::max(lowest, -limit);
    const double high = std::min(highest, limit);
    const double noise = coding_noise(site, divisors, low, high);
    if (!(noise < best.noise)) return best;
    const double scale = (high - low) / kSteps;
    best = {static_cast<float>(scale), static_cast<uint8_t>(std::lround(-low / scale)), noise};
  }
}

double signal_power(const Site& site) {
  double power = 0;
  for (size_t c = 0; c < site.histograms.size(); ++c)
    power += site.importance[c] * site.histograms[c].mean_square();
  return power;
}

}  // namespace onward::quantization
