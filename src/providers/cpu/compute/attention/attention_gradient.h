// The gradients of attention. The weights are computed again, for a block of queries at a time.
#pragma once

#include "providers/cpu/compute/attention/attention.h"
#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

/// The strides of `y` are those of its gradient. Its rows, those of Q, and those of the results
/// must be contiguous, and no result is broadcast.
struct AttentionGradientShape : AttentionShape {
  HeadStrides dq, dk, dv;
};

/// `y` is not used.
struct AttentionGradientOperands : AttentionOperands {
  const float* dy;
  float* dq;
  float* dk;
  float* dv;
};

/// A task is a whole head, since all its queries add to the gradients of its keys and values.
class AttentionGradient {
 public:
  AttentionGradient(const simd::Kernels& simd, const AttentionGradientShape& shape, int threads);

  size_t scratch_bytes() const { return threads_ * thread_floats_ * sizeof(float); }
  void run(Team& team, const AttentionGradientOperands& operands, float* scratch) const;

 private:
  struct Workspace;
  struct Block;

  void run_head(const AttentionGradientOperands& head, int64_t first_draw,
                const Workspace& w) const;
  int64_t live_keys(const float* bias, int64_t queries) const;
  void find_weights(const Block& block, const Workspace& w) const;
  void run_block(const Block& block, const Workspace& w) const;
  /// sums += transpose(rows) @ scores
  void add_product(const Block& block, MatrixView rows, const float* scores, float* sums,
                   const Workspace& w) const;

  const simd::Kernels* simd_;
  AttentionGradientShape shape_;
  int threads_;
  int64_t thread_floats_;
};

}  // namespace onward::cpu
