#pragma once

#include "training/parallel/job.h"
#include "training/step_parts.h"

namespace onward::training {

/// Throws on all ranks, naming the first difference, unless they have the same model and settings.
/// The weights' values may differ.
void require_agreement(Job& job, const Recipe& recipe);

}  // namespace onward::training
