// What the ways of computing attention are given.
#pragma once

#include "base/shape.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// These are the strides over [batch, head, row, column]. They are zero where an operand is
/// broadcast.
struct HeadStrides {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t row = 0;
  int64_t column = 0;
};

struct AttentionShape {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  /// The rows of the result must be contiguous, and `kept` must broadcast to the bias.
  HeadStrides q, k, v, bias, kept, y;
  float scale;
  /// Says whether a query whose softmax is NaN gets zeros.
  bool zeroes_nan;
  /// These are dropout's ratio, if there is a key, and the index that each weight has in its mask.
  float dropout = 0;
  HeadStrides draws = {};
  /// This many neighbouring heads share one head of K and V.
  int64_t group = 1;
  /// If it is above 0, a scaled score x becomes softcap * tanh(x / softcap).
  float softcap = 0;
};

struct AttentionOperands {
  const float* q;
  const float* k;
  const float* v;
  const float* bias;  ///< May be null.
  /// This may be null too. Scores that it does not keep are 0 before the bias is added.
  const uint8_t* kept;
  float* y;
  const uint32_t* key = nullptr;
  /// Unless this is null, it gives each head one more score in its softmax.
  const float* sinks = nullptr;
};

/// Applies any softcap to scores that have not been scaled yet. Returns the scale that is left.
inline float cap_scores(const simd::Kernels& simd, const AttentionShape& shape, float* scores,
                        int64_t count) {
  if (shape.softcap <= 0) return shape.scale;
  const float factor = shape.scale / shape.softcap;
  simd.binary(simd::Operator::kMul, scores, 1, &factor, 0, scores, count);
  simd.unary({simd::Function::kTanh}, scores, scores, count);
  return shape.softcap;
}

}  // namespace onward::cpu
