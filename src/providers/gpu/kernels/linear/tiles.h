// Matrix products: by the vendor's library where it can, and else by our own tiles.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// Tiles describes `batch` products of [m, k] by [k, n], whose operands need not lie in memory as
/// matrices.
struct Tiles {
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  /// These say, for each operand, whether its neighbours in memory are along k.
  bool a_runs_along_k;
  bool b_runs_along_k;
  DType sum_type;
};

/// The task defines macros of statements: PREPARE(batch), which may declare variables,
/// LOAD_A(row, depth, value), LOAD_B(depth, column, value) and STORE(row, column, sum). A `value`
/// that is left alone is 0.
Command multiply_tiles(Task task, const Tiles& tiles);

/// Multiplies dense matrices.
Launch multiply(Setup& s, const Gpu& gpu, const Product& problem, const Array& a, const Array& b,
                const Array& y);

}  // namespace onward::gpu
