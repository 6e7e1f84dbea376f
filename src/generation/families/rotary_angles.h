// The frequencies of rotary position embeddings, with each kind of scaling.
#pragma once

#include "generation/families/settings.h"

namespace onward::generation {

struct RotaryAngles {
  /// A pair of numbers turns by its frequency for each position.
  std::vector<float> frequencies;
  /// The sines and cosines are multiplied by this.
  double gain = 1;
  /// Unless this is 0, all of a longer sequence has the long frequencies.
  int64_t short_context = 0;
  std::vector<float> long_frequencies = {};

  /// Takes the parameters in the form that `rope_parameters_of` gives, and turns the first `size`
  /// numbers of each head.
  RotaryAngles(const Settings& parameters, int64_t size, int64_t context_length);
  RotaryAngles() = default;
};

/// Gathers the 'rope_parameters' of transformers 5 from the keys that any of its versions write.
Settings rope_parameters_of(const Settings& config);

}  // namespace onward::generation
