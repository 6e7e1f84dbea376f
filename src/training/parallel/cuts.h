#pragma once

#include "training/step_parts.h"

namespace onward::training {

/// Cuts that give the stages about equal work, at cut_points where little crosses.
std::vector<Strings> choose_cuts(const Recipe& recipe, int stages);

}  // namespace onward::training
