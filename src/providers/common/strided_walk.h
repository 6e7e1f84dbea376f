// Going through several strided arrays in step.
#pragma once

#include "base/shape.h"

namespace onward {

/// It has as few axes as can be, and at least one.
struct StridedWalk {
  StridedWalk(const Shape& shape, const std::vector<Ints>& given);

  Shape sizes;
  /// Holds the strides of each array.
  std::vector<Ints> strides;
};

}  // namespace onward
