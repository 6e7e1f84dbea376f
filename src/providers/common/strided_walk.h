// Going through several strided arrays in step.
#pragma once

#include "base/shape.h"

namespace onward {

/// Axes that every array treats as one are merged, and those of size 1 are dropped. At least one
/// axis is left.
struct StridedWalk {
  StridedWalk(const Shape& shape, const std::vector<Ints>& given);

  Shape sizes;
  /// Each array has a stride for each axis.
  std::vector<Ints> strides;
};

/// These are the two walks over a reduction's dense input. An element's offset is the sum of
/// theirs.
struct ReductionWalks {
  /// This goes over the axes that are kept, with one step for each element of the result.
  StridedWalk rows;
  /// This goes over the reduced axes.
  StridedWalk terms;
};
ReductionWalks reduction_walks(const Shape& shape, const Ints& axes);

}  // namespace onward
