#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// Channels sees a tensor as [outer, count, inner].
struct Channels {
  int64_t outer;
  int64_t count;
  int64_t inner;
};

/// Computes one or two sums for each channel, in float32 or wider, and divides them by `divisor`.
/// The task defines TERM_OF(which, a, b, outer, channel), whose `a` and `b` are the elements of
/// `first` and `second`, and whose `which` is the number of a result.
Launch sum_channels(Setup& s, Task task, const Channels& channels, const Array& first,
                    const Array& second, const std::vector<Array>& results, int64_t divisor = 1);

}  // namespace onward::gpu
