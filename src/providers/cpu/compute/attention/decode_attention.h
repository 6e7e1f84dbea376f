// Attention for very few queries, as when text is generated.
#pragma once

#include "base/system/thread_pool.h"
#include "providers/cpu/compute/attention/attention_shape.h"
#include "providers/cpu/simd/attention.h"

namespace onward::cpu {

/// The work is in reading K and V. So a task takes a block of one head's keys for all the queries
/// and heads that share them, and the blocks' softmaxes are joined at the end.
class DecodeAttention {
 public:
  static bool suits(const simd::Kernels& simd, const AttentionShape& shape);

  DecodeAttention(const simd::Kernels& simd, const AttentionShape& shape, int threads);

  size_t scratch_bytes() const;
  void run(Team& team, const AttentionOperands& operands, float* scratch) const;

 private:
  /// Returns where one of a unit's rows starts in an operand. A *unit* is one head of K and V in
  /// one entry of the batch, and its *rows* are the queries of the heads that share it.
  int64_t offset(int64_t unit, int64_t row, const HeadStrides& strides) const;
  int64_t live_keys(int64_t unit, const float* bias) const;
  void attend(int64_t unit, int64_t first_key, const AttentionOperands& all, float* workspace,
              float* part) const;
  void join(int64_t unit, const AttentionOperands& all, const float* parts) const;

  const simd::Kernels* simd_;
  AttentionShape shape_;
  int threads_;
  int64_t rows_;
  int64_t units_;
  int64_t blocks_;
  int64_t thread_floats_;
  /// A task's result takes this many floats: a weighted sum of values for each row, and then each
  /// row's maximum and sum.
  int64_t part_floats_;
};

}  // namespace onward::cpu
