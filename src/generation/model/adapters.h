// LoRA adapters in a model that generates.
#pragma once

#include "generation/model/config.h"
#include "graph/model.h"

namespace onward::generation {

/// Adds the config's adapters to a decoder, along with kAdaptersInput. Each product gets the
/// factors of all of them side by side, and a token keeps the terms of its own. So tokens for any
/// adapters share a step, and have the bits that they would have alone.
void attach_adapters(Model& decoder, const Config& config);

/// Adds the config's adapter, if it has one, to the weights of its family.
void merge_adapter(const Config& config, WeightFiles& weights, int threads);

}  // namespace onward::generation
