#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// Channels sees a tensor as [outer, count, inner].
struct Channels {
  int64_t outer;
  int64_t count;
  int64_t inner;
};

/// Sums TERM_OF(a, b, channel) for each channel, in float32, and divides by `divisor`. The task
/// defines that macro, whose first two arguments are the elements of `first` and `second`.
Launch sum_channels(Setup& s, Task task, const Channels& channels, const Array& first,
                    const Array& second, const Array& result, int64_t divisor);

}  // namespace onward::gpu
