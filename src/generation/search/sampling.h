// Drawing a token.
#pragma once

#include <random>

#include "generation/search/scores.h"
#include "generation/search/search_options.h"

namespace onward::generation {

/// Applies the temperature and the cuts that the options switch on, in transformers' order, and
/// draws one of the tokens that are left.
int64_t sample(std::span<const float> scores, const SearchOptions& options, std::mt19937& random);

}  // namespace onward::generation
