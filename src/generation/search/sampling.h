// Drawing a token.
#pragma once

#include <random>

#include "generation/search/draw.h"
#include "generation/search/scores.h"
#include "generation/search/search_options.h"

namespace onward::generation {

/// Applies the temperature and the cuts that the options switch on, in transformers' order, and
/// draws one of the tokens that are left.
int64_t sample(std::span<const float> scores, const SearchOptions& options, std::mt19937& random);

/// Returns whether a TokenDraw can say how the options choose a token.
bool suits_token_draw(const SearchOptions& options);
/// Returns the draw that picks what `sample` would, and takes as much from the generator.
ops::TokenDraw token_draw(const SearchOptions& options, std::mt19937& random);

}  // namespace onward::generation
