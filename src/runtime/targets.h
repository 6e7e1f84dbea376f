// Outputs that go into memory of the caller's.
#pragma once

#include <span>

#include "graph/model.h"

namespace onward {

class Environment;
struct Feed;

/// A tensor of the caller's, on any device, that a run is to fill with one of its outputs.
struct Target {
  size_t output;
  Tensor tensor;

  bool fits(DType dtype, const Shape& shape) const {
    return dtype == tensor.dtype() && shape == tensor.shape();
  }
  bool fits(const Datum& value) const {
    return value.is_tensor() && fits(value.tensor().dtype(), value.tensor().shape());
  }
  /// Returns whether the value lies in this very memory.
  bool is(const Datum& value) const;
};

/// Whether it is certain that no target shares a byte with a feed or with another target.
bool are_disjoint(std::span<const Target> targets, std::span<const Feed> feeds);

/// Returns whether `value` is the very memory of a target, and shares no byte with any other of the
/// values that are `live`. Then kernels may overwrite it, as the run would in the end.
bool is_expendable(const Datum& value, std::span<const Target> targets,
                   std::span<const Datum* const> live);

/// Whether the kernels of a device can write into this tensor as they would into one of the
/// session's own.
bool can_kernels_write(const Tensor& tensor, const Environment& environment, int device);

/// Throws unless each target has the type and shape of its result. `ports` names the outputs.
void require_fit(std::span<const Target> targets, std::span<const Datum> results,
                 std::span<const Port> ports);

}  // namespace onward
