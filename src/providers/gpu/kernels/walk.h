// Going through several strided arrays in step.
#pragma once

#include "base/shape.h"

namespace onward::gpu {

/// For OFFSET. It has as few axes as can be, and at least one.
struct Walk {
  Walk(const Shape& shape, const std::vector<Ints>& given);

  Shape sizes;
  /// For each array.
  std::vector<Ints> strides;
};

}  // namespace onward::gpu
