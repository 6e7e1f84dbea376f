// What the image operators' kernels share.
#pragma once

#include "ops/image/images.h"
#include "providers/common/resizing.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

/// Returns `index`, having checked that it names one of `count` images.
inline int64_t checked_batch_index(double index, int64_t count) {
  require(index >= 0 && index < static_cast<double>(count),
          "expected each region's batch index to be from 0 to {}, got {}", count - 1, index);
  return static_cast<int64_t>(index);
}

}  // namespace onward::cpu
