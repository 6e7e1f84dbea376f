// softmax(scale * Q @ transpose(K) + bias) @ V, without ever storing a head's score matrix.
#pragma once

#include <optional>

#include "providers/cpu/compute/attention/decode_attention.h"

namespace onward::cpu {

/// The queries lie along the vectors, a panel of them at a time, so the softmax needs no sums
/// across lanes. A running softmax joins the blocks of keys. Keys at the end that the bias masks
/// for a whole panel are skipped, which serves padding and causal masks alike.
class Attention {
 public:
  /// The scores of this many keys for a panel of queries stay in the L1 cache.
  static constexpr int64_t kMaxKeyBlock = 128;

  Attention(const simd::Kernels& simd, const AttentionShape& shape, int threads);

  /// Returns the scratch memory that a run needs. That also suffices for fewer keys, if these are a
  /// multiple of `kMaxKeyBlock`.
  size_t scratch_bytes() const;
  void run(Team& team, const AttentionOperands& operands, std::byte* scratch) const;

 private:
  struct Workspace;
  struct Task;

  /// Returns the first query of a panel. Panels are as even as whole vectors allow.
  int64_t first_query(int64_t panel) const;
  Task task_at(int64_t i, const AttentionOperands& all, const simd::MaskExtent* extents) const;
  void find_extents(Team& team, const AttentionOperands& all, simd::MaskExtent* extents) const;
  void attend_by_panels(const Task& task, const Task& next, const Workspace& w) const;
  void attend_panel(const Task& task, const Task& next, int64_t panel, const Workspace& w) const;
  void lay_out_mask(const Task& task, int64_t query, int64_t queries, int64_t key,
                    const Workspace& w, simd::ScoreBlock& block) const;

  const simd::Kernels* simd_;
  AttentionShape shape_;
  int threads_;
  double cycles_;
  /// With very few queries most lanes of a panel would be idle, and this does the work.
  std::optional<DecodeAttention> decode_;
  int64_t panels_;
  int64_t key_block_;
  int64_t task_panels_;
  int64_t head_tasks_;
  /// These count how many biases there are for a batch, and for each of its entries.
  int64_t bias_batch_;
  int64_t bias_heads_;
  int64_t thread_floats_;
};

}  // namespace onward::cpu
