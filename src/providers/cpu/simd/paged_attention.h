// What the kernels for attention over a paged cache are given.
#pragma once

#include <cstdint>

#include "ops/attention/paged_attention.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu::simd {

/// A sequence's keys are cut into *partitions* of this many blocks, each with a softmax of its own.
/// Where they are cut decides the rounding, so this depends on nothing.
constexpr int64_t kPartitionBlocks = 8;
constexpr int64_t kPartitionKeys = kPartitionBlocks * ops::kBlockSlots;
/// Rows of scores lie this far apart, so that they do not share a few sets of the cache.
constexpr int64_t kScoreStride = kPartitionKeys + 16;
/// While this many blocks are read, as many more are prefetched side by side. On a Zen 3 that
/// brings 18 GB/s to a core wherever the blocks lie, and prefetching one block at a time brings 13.
constexpr int64_t kPrefetchedBlocks = 4;

struct KeyRange {
  int64_t begin;
  int64_t end;
};

/// A *softmax state* has a row for each query: the weighted sum of the values, the largest score,
/// and the sum of the weights. Returns how far apart those rows lie.
static constexpr int64_t softmax_state_stride(int64_t depth) { return (depth + 2 + 15) / 16 * 16; }

/// A Partition is some consecutive blocks of one head, with the queries that attend to them.
struct Partition {
  FloatType type;
  int64_t depth;
  int64_t rows;
  const float* queries;
  /// Says which keys each query sees, counting from the first block. No later query's bounds are
  /// lower, and a range may be empty.
  const KeyRange* visible;
  int64_t block_count;
  /// Lists the blocks of keys, then those of values, and then twice `kPrefetchedBlocks` that
  /// will be read next.
  const void* const* blocks;
  float scale;
  float softcap;
  /// This is scratch memory, with `kScoreStride` numbers for each query.
  float* scores;
  /// This is the result.
  float* state;
};

}  // namespace onward::cpu::simd
