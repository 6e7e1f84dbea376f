#pragma once

#include "training/step_parts.h"

namespace onward::training {

/// Chooses cuts that give the stages about equal work, at points where little crosses.
std::vector<Strings> choose_cuts(const Recipe& recipe, int stages);

}  // namespace onward::training
