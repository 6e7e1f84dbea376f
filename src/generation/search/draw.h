#pragma once

#include <vector>

#include "ops/random/token_choice.h"

namespace onward::generation {

/// A Draw says all that a device needs to choose a token from its logits.
struct Draw {
  ops::TokenDraw settings;
  std::vector<ops::ScoreEdit> edits;
};

}  // namespace onward::generation
