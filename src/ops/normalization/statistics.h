// What the layer norms and the RMS norms divide by.
#pragma once

#include "ops/decomposition.h"

namespace onward::ops {

/// Returns sqrt(mean(x * x) + epsilon) over `axis` and all after it, which are kept. If `x` is
/// centred, that is its standard deviation.
inline Expr root_mean_square(Expr x, int64_t axis, double epsilon) {
  return (reduce_from_axis(x * x, "ReduceMean", axis) + epsilon).then("Sqrt");
}

}  // namespace onward::ops
