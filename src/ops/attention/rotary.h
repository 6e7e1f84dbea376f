#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// Takes x, cos and sin, all of rank 4, and rotates pairs of numbers in the first `2 * cos.dim(3)`
/// of the last axis of x. A pair is two neighbours if 'interleaved', and otherwise one from each
/// half. The other axes of the angles broadcast.
constexpr const char* kRotate = "onward.Rotate";

inline Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved) {
  return x.builder().op(kRotate, {x, cos, sin}, {{"interleaved", interleaved}});
}

}  // namespace onward::ops
