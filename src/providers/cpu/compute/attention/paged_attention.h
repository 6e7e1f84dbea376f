// Causal attention for the tokens of several sequences, whose keys and values lie in a paged cache.
#pragma once

#include <span>

#include "base/system/thread_pool.h"
#include "providers/cpu/simd/kernels.h"
#include "providers/cpu/simd/paged_attention.h"

namespace onward::cpu {

struct PagedShape {
  int64_t tokens;
  int64_t spans;
  /// A block table has this many entries.
  int64_t table_width;
  int64_t heads;
  int64_t key_heads;
  int64_t depth;
  simd::FloatType type;
  float scale;
  float softcap;
  /// A query sees at most this many keys.
  int64_t window;
};

struct PagedOperands {
  const float* q;
  const std::byte* keys;
  const std::byte* values;
  const ops::TokenSpan* spans;
  const int64_t* tables;
  const float* sinks;  ///< May be null.
  float* y;
};

/// A query's result is the softmax states of its keys' partitions, merged in order. One task does
/// all of that for a chunk of a prompt. For a few queries each partition is a task, so that threads
/// share a long context. The bits are the same either way.
class PagedAttention {
 public:
  PagedAttention(const simd::Kernels& simd, const PagedShape& shape, int threads);

  size_t scratch_bytes() const;
  void run(Team& team, const PagedOperands& operands, float* scratch) const;

 private:
  struct Unit;
  struct Workspace;

  std::vector<Unit> list_units(const PagedOperands& all, float* stored_states) const;
  void gather_queries(const Unit& unit, const PagedOperands& all, const Workspace& w) const;
  void attend(const Unit& unit, int64_t partition, const PagedOperands& all, const Workspace& w,
              float* state) const;
  /// `state_of(partition)` gives each partition's softmax state in turn.
  void merge(const Unit& unit, const PagedOperands& all, const Workspace& w,
             FunctionRef<const float*(int64_t)> state_of) const;

  const simd::Kernels* simd_;
  PagedShape shape_;
  int threads_;
  /// This many heads of queries share a head of keys.
  int64_t group_;
  /// A unit has at most this many tokens.
  int64_t unit_tokens_;
  int64_t state_stride_;
  int64_t thread_floats_;
  /// This much scratch memory holds the states of partitions that are tasks of their own.
  int64_t stored_floats_;
};

}  // namespace onward::cpu
