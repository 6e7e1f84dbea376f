#pragma once

#include "training/learner.h"
#include "training/parallel/job.h"

namespace onward::training {

/// All ranks make theirs together, within a Call, and start from the first rank's `initial`.
///
/// A batch is a replica's part of the whole one. The loss and the gradients are those of the whole,
/// and other outputs those of the part.
std::unique_ptr<Learner> parallel_learner(const Recipe& recipe, Tensors initial, Job& job);

}  // namespace onward::training
