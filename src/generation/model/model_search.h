// The search options that a model's files ask for.
#pragma once

#include "base/json.h"
#include "generation/search/search_options.h"

namespace onward::generation {

/// Returns the settings of a generation_config.json as the "search" of a genai_config.json.
Json search_in_generation_config(const Json& config);

/// Does the same for a config.json, where old exports keep those settings.
Json search_in_model_config(Json config);

/// onnxruntime-genai's builder writes some options with fixed values, whatever the original model
/// has. Returns its "search" without those.
Json without_builders_constants(Json search, const Json& context_length);

}  // namespace onward::generation
