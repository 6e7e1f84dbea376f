// What the kernels for training are given.
#pragma once

#include <cstdint>

namespace onward::cpu::simd {

/// Down each column: sums += a - a_centre, and products += (a - a_centre) * (b - b_centre).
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

/// Of a `Norm`, for rows that follow each other. It adds to `dscale` and `dbias`.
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

/// As in ops/random/dropout.h.
struct Dropout {
  uint32_t key[2];
  uint32_t threshold;
  float scale;
};

/// The indices that a block's elements have in the whole mask.
struct Draws {
  int64_t first;
  int64_t row_stride;
  int64_t column_stride;
};

/// As ops::kAdamUpdate. Each result may be its input.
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
