// The permutations between ONNX's [N, C, spatial...] and [N, spatial..., C].
#pragma once

#include "base/shape.h"

namespace onward::ops {

inline Ints to_channels_last(int64_t rank) {
  Ints permutation = iota(1, rank + 1);
  permutation.front() = 0;
  permutation.back() = 1;
  return permutation;
}

inline Ints to_channels_first(int64_t rank) { return inverse_permutation(to_channels_last(rank)); }

}  // namespace onward::ops
