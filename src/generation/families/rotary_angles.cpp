#include "generation/families/rotary_angles.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace onward::generation {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr const char* kOriginalLength = "original_max_position_embeddings";

/// Slows each frequency down by `factor`, to the extent from 0 to 1 that `share(its index)` says.
void stretch(std::vector<float>& frequencies, double factor, const auto& share) {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double own = std::clamp(share(i), 0.0, 1.0);
    frequencies[i] = static_cast<float>(frequencies[i] * (own / factor + 1 - own));
  }
}

void scale_as_llama3(std::vector<float>& frequencies, const Settings& p, double original) {
  const double low = p.number("low_freq_factor");
  const double high = p.number("high_freq_factor");
  stretch(frequencies, p.number("factor"), [&](size_t i) {
    const double turns = original * frequencies[i] / kTurn;
    return turns >= high ? 0 : turns <= low ? 1 : (high - turns) / (high - low);
  });
}

/// Returns the gain.
double scale_as_yarn(std::vector<float>& frequencies, const Settings& p, double original,
                     double factor) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(original / (turns * kTurn)) / std::log(p.number("rope_theta"));
  };
  double low = pair_that_turns(p.number_or("beta_fast", 32));
  double high = pair_that_turns(p.number_or("beta_slow", 1));
  if (p["truncate"].flag_or(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  stretch(frequencies, factor, [&](size_t i) {
    return (static_cast<double>(i) - low) / (high != low ? high - low : 0.001);
  });
  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const double above = p["mscale"].number_or(0, 0);
  const double below = p["mscale_all_dim"].number_or(0, 0);
  return above != 0 && below != 0 ? gain(above) / gain(below) : gain(1);
}

std::vector<float> divided_by_list(std::vector<float> frequencies, const JsonField& list) {
  const std::string wanted = text("a list of {} numbers above 0", frequencies.size());
  const std::vector<JsonField> factors = list.items(wanted);
  list.expect(factors.size() == frequencies.size(), wanted);
  for (size_t i = 0; i < factors.size(); ++i) {
    list.expect(factors[i].number_or(0, 0) > 0, wanted);
    frequencies[i] /= static_cast<float>(factors[i].number_or(0, 0));
  }
  return frequencies;
}

}  // namespace

Settings rope_parameters_of(const Settings& config) {
  const JsonField given =
      config[config["rope_scaling"].json().members().empty() ? "rope_parameters" : "rope_scaling"];
  given.expect(!given || given.json().is_object(), "an object");
  Json parameters = given.json();
  if (config[kOriginalLength]) parameters.set(kOriginalLength, config[kOriginalLength].json());
  return Settings(parameters)
      .with_defaults({{"rope_type", given["type"].string_or("default")},
                      {"rope_theta", config.number_or("rope_theta", 10'000)},
                      {"partial_rotary_factor", config.number_or("partial_rotary_factor", 1)}});
}

RotaryAngles::RotaryAngles(const Settings& parameters, int64_t size, int64_t context_length) {
  require(size > 0 && size % 2 == 0, "expected an even number of rotated numbers, got {}", size);
  const auto base = static_cast<float>(parameters.number("rope_theta"));
  for (int64_t i = 0; i < size; i += 2)
    frequencies.push_back(1 / std::pow(base, static_cast<float>(i) / static_cast<float>(size)));
  const std::string type = parameters["rope_type"].string_or("default");
  const int64_t length = parameters.size_or(kOriginalLength, context_length);
  const auto original = static_cast<double>(length);
  const double factor =
      parameters.number_or("factor", static_cast<double>(context_length) / original);
  if (type == "linear") {
    stretch(frequencies, parameters.number("factor"), [](size_t) { return 1.0; });
  } else if (type == "llama3") {
    scale_as_llama3(frequencies, parameters, original);
  } else if (type == "yarn") {
    gain = parameters.number_or("attention_factor",
                                scale_as_yarn(frequencies, parameters, original, factor));
  } else if (type == "longrope") {
    short_context = length;
    long_frequencies = divided_by_list(frequencies, parameters["long_factor"]);
    frequencies = divided_by_list(frequencies, parameters["short_factor"]);
    gain = parameters.number_or(
        "attention_factor", factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1);
  } else {
    // Dynamic scaling changes only what is longer than the context.
    parameters.refuse("rope_type", type != "default" && type != "dynamic");
  }
  parameters.refuse("mrope_section", static_cast<bool>(parameters["mrope_section"]));
}

}  // namespace onward::generation
