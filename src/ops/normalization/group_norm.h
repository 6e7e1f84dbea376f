// What the definition of GroupNormalization shares with providers.
#pragma once

#include "graph/inference.h"

namespace onward::ops {

/// Checks a norm over groups of the channels on `axis`. A node without 'num_groups' has a group for
/// each channel.
void group_norm_shapes(Inference& c, int64_t axis);

}  // namespace onward::ops
