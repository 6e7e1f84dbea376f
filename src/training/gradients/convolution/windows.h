// What the gradients of convolutions and pools share.
#pragma once

#include "training/gradients/backward.h"

namespace onward::training {

inline int64_t spatial_axes(const Backward& g) { return std::ssize(g.y()->shape()) - 2; }

inline Expr spatial_shape(const Backward& g, Value* x) {
  return g.shape_of(x).slice(0, 2, INT64_MAX);
}

/// Returns input 0, known to have the rank of the result.
inline Expr image(const Backward& g) { return ops::with_rank(g.x(), g.y()->rank()); }

/// Adds each element of `dy`, times the weights, into its window of the image.
Expr spread(const Backward& g, Expr dy, Expr weights, int64_t groups);

}  // namespace onward::training
