// The nodes through which a step's graph reaches other ranks. They are effects.
#pragma once

#include "training/parallel/buckets.h"

namespace onward::training {

/// Has a value copied into a parameter's place in its bucket, from the element `first` on.
void hand_over(Expr value, size_t parameter, int64_t first = 0);

/// Returns the sum of each rank's float64 tensor.
Expr sum_over_ranks(Expr x);

/// Returns `config`, with a provider for those nodes.
SessionConfig with_rank_ops(SessionConfig config, Buckets& buckets, Job& job);

}  // namespace onward::training
