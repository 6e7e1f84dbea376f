// softmax(scale * Q @ transpose(K) + bias) @ V, without ever storing a head's score matrix.
#pragma once

#include "base/shape.h"
#include "base/thread_pool.h"
#include "providers/cpu/simd/attention.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// Over [batch, head, row, column]; zero where an operand is broadcast.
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
  /// Whether a query whose softmax is NaN gets zeros.
  bool zeroes_nan;
  /// The ratio, if there is a key, and the index that each weight has in the mask.
  float dropout = 0;
  HeadStrides draws = {};
};

struct AttentionOperands {
  const float* q;
  const float* k;
  const float* v;
  const float* bias;    ///< May be null.
  const uint8_t* kept;  ///< Likewise. The other scores are 0 before the bias is added.
  float* y;
  const uint32_t* key = nullptr;
};

/// The queries lie along the vectors, a panel of them at a time, so the softmax needs no sums
/// across lanes. A running softmax joins the blocks of keys. Keys at the end that the bias masks
/// for a whole panel are skipped, which serves padding and causal masks alike.
class Attention {
 public:
  Attention(const simd::Kernels& simd, const AttentionShape& shape, int threads);

  size_t scratch_bytes() const;
  void run(Team& team, const AttentionOperands& operands, std::byte* scratch) const;

 private:
  struct Workspace;
  struct Task;

  /// The first query of a panel. Panels are as even as whole vectors allow.
  int64_t first_query(int64_t panel) const;
  Task task_at(int64_t i, const AttentionOperands& all, const simd::MaskExtent* extents) const;
  void find_extents(Team& team, const AttentionOperands& all, simd::MaskExtent* extents) const;
  void attend_by_panels(const Task& task, const Task& next, const Workspace& w) const;
  void attend_panel(const Task& task, const Task& next, int64_t panel, const Workspace& w) const;
  void lay_out_mask(const Task& task, int64_t query, int64_t queries, int64_t key,
                    const Workspace& w, simd::ScoreBlock& block) const;
  void attend_one_by_one(const Task& task, float* scores) const;

  const simd::Kernels* simd_;
  AttentionShape shape_;
  int threads_;
  bool is_shared_;
  /// With very few queries most lanes of a panel would be idle, and the depth takes their place.
  bool is_one_by_one_;
  int64_t panels_;
  int64_t key_block_;
  int64_t task_panels_;
  int64_t head_tasks_;
  /// How many biases there are for a batch, and for each of its entries.
  int64_t bias_batch_;
  int64_t bias_heads_;
  int64_t thread_floats_;
};

}  // namespace onward::cpu
