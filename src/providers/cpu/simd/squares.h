// Applying a one-dimensional transform to the columns of a square of vectors, and then to its rows.
#pragma once

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// Transforms the square that `get(row, column)` reads into the one that `put(row, column, value)`
/// writes.
template <int kFrom, int kTo, auto kTransform, class Get, class Put>
ONWARD_INLINE void transform_square(const Get& get, const Put& put) {
  using V = decltype(get(0, 0));
  V halfway[kFrom][kTo];
  ONWARD_UNROLL for (int column = 0; column < kFrom; ++column) {
    V line[kFrom];
    ONWARD_UNROLL for (int row = 0; row < kFrom; ++row) line[row] = get(row, column);
    kTransform(line, halfway[column]);
  }
  ONWARD_UNROLL for (int row = 0; row < kTo; ++row) {
    V line[kFrom];
    ONWARD_UNROLL for (int column = 0; column < kFrom; ++column) line[column] =
        halfway[column][row];
    V result[kTo];
    kTransform(line, result);
    ONWARD_UNROLL for (int column = 0; column < kTo; ++column) put(row, column, result[column]);
  }
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
