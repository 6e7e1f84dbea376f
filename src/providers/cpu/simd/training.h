// What the kernels for training are given.
#pragma once

#include <cstdint>

namespace onward::cpu::simd {

/// These are the operands for adding, down each column, a - a_centre to `sums` and (a - a_centre) *
/// (b - b_centre) to `products`.
struct ColumnSums {
  struct Matrix {
    const float* data;
    int64_t stride;
    const float* centre = nullptr;  ///< Null stands for zeros.
  };

  Matrix a;
  Matrix b;
  int64_t rows;
  int64_t columns;
  float* sums;  ///< May be null.
  float* products;
};

/// These are the operands of a `Norm`'s gradient, for rows that follow each other. It adds to
/// `dscale` and `dbias`.
struct NormGradient {
  int64_t rows;
  int64_t length;
  float epsilon;
  bool centres;
  const float* dy;
  const float* x;
  const float* scale;
  float* dx;  ///< May be `dy` or `x`.
  float* dscale;
  float* dbias;
};

/// These define a mask, by the hash in ops/random/dropout.h.
struct Dropout {
  uint32_t key[2];
  uint32_t threshold;
  float scale;
};

/// Draws gives the indices that a block's elements have in the whole mask.
struct Draws {
  int64_t first;
  int64_t row_stride;
  int64_t column_stride;
};

/// These are the operands of ops::kAdamUpdate. Each result may be its input.
struct AdamStep {
  const float* w;
  const float* g;
  const float* m;
  const float* v;
  float* new_w;
  float* new_m;
  float* new_v;

  float factor;
  float coupled_decay;
  float alpha;
  float alpha_rest;
  float beta;
  float beta_rest;
  float kept;
  float step;
  float root_factor;
  float epsilon;
};

}  // namespace onward::cpu::simd
