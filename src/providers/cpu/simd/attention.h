// What the attention kernels are given.
#pragma once

#include <cstdint>

namespace onward::cpu::simd {

/// One block of keys in a softmax that is taken block by block. Each matrix has a column for each
/// query, so that nothing is reduced across the lanes of a vector.
struct ScoreBlock {
  int64_t width;  ///< The queries, rounded up to whole vectors. At most `Kernels::panel_width`.
  int64_t keys;
  float* scores;  ///< Replaced by the exponentials.
  float scale;
  const float* bias;  ///< May be null.
  const float* kept;  ///< If not null, a score counts as zero where this is zero.
  // One for each query.
  float* max;  ///< Of all scores so far; starts at minus infinity.
  float* sum;  ///< Of all exponentials so far; starts at zero.
  /// The result so far, which is rescaled to the new maximum.
  float* result;
  int64_t result_rows;
  /// Memory to bring into the cache meanwhile.
  struct Upcoming {
    const float* data;
    int64_t stride;
    int64_t rows;
    int64_t columns;
  } upcoming[3];
};

/// Rows of numbers that follow each other.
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

/// What a query's bias does to its keys.
struct MaskExtent {
  /// The bias is zero for this many at the start.
  int64_t plain;
  /// It leaves no weight to those after this many.
  int64_t live;
};

}  // namespace onward::cpu::simd
