// What the attention kernels are given.
#pragma once

#include <cstdint>

namespace onward::cpu::simd {

/// A ScoreBlock is one block of keys in a softmax that is taken block by block. Each matrix has a
/// column for each query, so that nothing is reduced across the lanes of a vector.
struct ScoreBlock {
  /// This counts the queries, rounded up to whole vectors. It is at most `Kernels::panel_width`.
  int64_t width;
  int64_t keys;
  float* scores;  ///< The exponentials replace the scores.
  float scale;
  const float* bias;  ///< May be null.
  const float* kept;  ///< If not null, a score counts as zero where this is zero.
  // The next two have one number for each query.
  float* max;  ///< It is the largest score so far, and starts at minus infinity.
  float* sum;  ///< It sums all exponentials so far, from zero.
  /// This is the result so far, which is rescaled to the new maximum.
  float* result;
  int64_t result_rows;
  /// Upcoming names memory to bring into the cache meanwhile.
  struct Upcoming {
    const float* data;
    int64_t stride;
    int64_t rows;
    int64_t columns;
  } upcoming[3];
};

/// Rows describes rows whose numbers follow each other in memory.
struct Rows {
  const float* data;
  int64_t stride;
  int64_t count;
  int64_t length;
};

struct Exponentials {
  float top;  ///< Minus infinity if all are masked, and the sum is then 0.
  float sum;
};

/// A MaskExtent says what a query's bias does to its keys.
struct MaskExtent {
  /// The bias is zero for this many at the start.
  int64_t plain;
  /// It leaves no weight to those after this many.
  int64_t live;
};

}  // namespace onward::cpu::simd
