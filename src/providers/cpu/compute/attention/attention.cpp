#include "providers/cpu/compute/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/compute/random/dropout.h"

namespace onward::cpu {
namespace {

/// Each task copies its head's keys, so queries are split among tasks only to give threads work.
constexpr int64_t kAttentionTasksPerThread = 2;

}  // namespace

/// A Workspace is one thread's scratch memory. A *panel* has a column for each query.
struct Attention::Workspace {
  Workspace(const Attention& a, float* start) {
    const auto take = [&](int64_t count) {
      float* part = start != nullptr ? start + floats : nullptr;
      floats += round_up(count, 16);
      return part;
    };
    const AttentionShape& s = a.shape_;
    const int64_t width = a.simd_->panel_width;
    scores = take(a.key_block_ * width);
    queries = take(s.depth * width);
    result = take(s.value_depth * width);
    max = take(width);
    sum = take(width);
    keys = take(packed_size(*a.simd_, s.keys, s.depth));
    values = take(packed_size(*a.simd_, s.value_depth, s.keys));
    bias = take(a.key_block_ * width);
    kept = take(a.key_block_ * width);
    kept_rows = take(a.key_block_ * width);
  }

  int64_t floats = 0;
  // Panels.
  float* scores = nullptr;
  float* queries = nullptr;
  float* result = nullptr;
  float* max = nullptr;
  float* sum = nullptr;
  float* bias = nullptr;
  float* kept = nullptr;

  /// A head's rows lie a whole layer's width apart, where they would share a few sets of the cache.
  float* keys = nullptr;
  float* values = nullptr;  ///< Each block of values is transposed.
  float* kept_rows = nullptr;
};

/// Some panels of one head.
struct Attention::Task : AttentionOperands {
  const simd::MaskExtent* extents;  ///< There is one for each panel of the head.
  int64_t first_panel;
  int64_t end_panel;
  int64_t first_draw;
};

Attention::Attention(const simd::Kernels& simd, const AttentionShape& shape, int threads)
    : simd_(&simd), shape_(shape), threads_(threads) {
  const auto work = static_cast<double>(shape.batch * shape.heads * shape.queries) *
                    static_cast<double>((shape.keys + 16) * (shape.depth + shape.value_depth + 16));
  cycles_ = work / static_cast<double>(simd.lanes);
  threads_ = Team::threads_for(cycles_, threads);
  if (DecodeAttention::suits(simd, shape)) decode_.emplace(simd, shape, threads);
  panels_ = ceil_div(shape.queries, simd.panel_width);
  const int64_t blocks = std::max<int64_t>(ceil_div(shape.keys, kMaxKeyBlock), 1);
  key_block_ = round_up(ceil_div(shape.keys, blocks), simd.lanes);
  // Of the splits that give threads enough tasks, take the first that leaves few of them idle.
  const int64_t heads = shape.batch * shape.heads;
  int64_t splits = threads_ > 1 ? ceil_div(kAttentionTasksPerThread * threads_, heads) : 1;
  while (splits < panels_ && 8 * round_up(splits * heads, threads_) > 9 * splits * heads) ++splits;
  task_panels_ = ceil_div(panels_, splits);
  head_tasks_ = ceil_div(panels_, task_panels_);
  bias_batch_ = shape.bias.batch != 0 ? shape.batch : 1;
  bias_heads_ = shape.bias.head != 0 ? shape.heads : 1;
  thread_floats_ = Workspace(*this, nullptr).floats;
}

size_t Attention::scratch_bytes() const {
  if (decode_) return decode_->scratch_bytes();
  return threads_ * thread_floats_ * sizeof(float) +
         bias_batch_ * bias_heads_ * panels_ * sizeof(simd::MaskExtent);
}

int64_t Attention::first_query(int64_t panel) const {
  const int64_t vectors = ceil_div(shape_.queries, simd_->lanes);
  return std::min(ceil_div(vectors * panel, panels_) * simd_->lanes, shape_.queries);
}

Attention::Task Attention::task_at(int64_t i, const AttentionOperands& all,
                                   const simd::MaskExtent* extents) const {
  const AttentionShape& s = shape_;
  const int64_t batch = i / head_tasks_ / s.heads;
  const int64_t head = i / head_tasks_ % s.heads;
  const auto own = [&](auto* data, const HeadStrides& strides, int64_t group = 1) {
    return data != nullptr ? data + batch * strides.batch + head / group * strides.head : data;
  };
  const int64_t first_panel = i % head_tasks_ * task_panels_;
  return {
      {own(all.q, s.q), own(all.k, s.k, s.group), own(all.v, s.v, s.group), own(all.bias, s.bias),
       own(all.kept, s.kept), own(all.y, s.y), all.key, own(all.sinks, {.head = 1})},
      extents + (batch % bias_batch_ * bias_heads_ + head % bias_heads_) * panels_,
      first_panel,
      std::min(first_panel + task_panels_, panels_),
      batch * s.draws.batch + head * s.draws.head};
}

void Attention::run(Team& team, const AttentionOperands& operands, std::byte* scratch) const {
  auto* floats = reinterpret_cast<float*>(scratch);
  if (decode_) return decode_->run(team, operands, floats);
  auto* extents = reinterpret_cast<simd::MaskExtent*>(floats + threads_ * thread_floats_);
  find_extents(team, operands, extents);
  const int64_t tasks = shape_.batch * shape_.heads * head_tasks_;
  team.for_each(tasks, cycles_, [&](int64_t i, int member) {
    const Workspace w(*this, floats + member * thread_floats_);
    const Task task = task_at(i, operands, extents);
    attend_by_panels(task, task_at(std::min(i + 1, tasks - 1), operands, extents), w);
  });
}

void Attention::find_extents(Team& team, const AttentionOperands& all,
                             simd::MaskExtent* extents) const {
  const AttentionShape& s = shape_;
  const auto extent_of = [&](int64_t i) -> simd::MaskExtent {
    if (all.bias == nullptr) return {all.kept == nullptr ? s.keys : 0, s.keys};
    if (s.bias.column == 0) return {0, s.keys};
    const int64_t head = i / panels_ / bias_heads_ * s.heads + i / panels_ % bias_heads_;
    const Task task = task_at(head * head_tasks_, all, extents);
    const int64_t first = first_query(i % panels_);
    const int64_t end = s.bias.row != 0 ? first_query(i % panels_ + 1) : first + 1;
    simd::MaskExtent common = {s.keys, 0};
    for (int64_t query = first; query < end; ++query) {
      const simd::MaskExtent own = simd_->mask_extent(task.bias + query * s.bias.row, s.keys);
      common = {std::min(common.plain, own.plain), std::max(common.live, own.live)};
      if (task.kept == nullptr) continue;
      const std::string_view kept(reinterpret_cast<const char*>(task.kept + query * s.kept.row),
                                  s.kept.column != 0 ? common.plain : 1);
      common.plain = static_cast<int64_t>(std::min<size_t>(common.plain, kept.find('\0')));
    }
    return common;
  };
  team.for_ranges(bias_batch_ * bias_heads_ * panels_,
                  static_cast<double>((s.bias.row != 0 ? 4 * s.keys : 0) + 20),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) extents[i] = extent_of(i);
                  });
}

void Attention::attend_by_panels(const Task& task, const Task& next, const Workspace& w) const {
  const AttentionShape& s = shape_;
  int64_t live = 0;
  for (int64_t i = task.first_panel; i < task.end_panel; ++i)
    live = std::max(live, task.extents[i].live);
  simd_->pack_panel(task.k, s.k.row, s.k.column, live, s.depth, w.keys);
  for (int64_t key = 0; key < live; key += key_block_) {
    simd_->pack_panel(task.v + key * s.v.row, s.v.column, s.v.row, s.value_depth,
                      std::min(key_block_, s.keys - key), w.values + key * s.value_depth);
  }
  for (int64_t i = task.first_panel; i < task.end_panel; ++i) attend_panel(task, next, i, w);
}

void Attention::attend_panel(const Task& task, const Task& next, int64_t panel,
                             const Workspace& w) const {
  const AttentionShape& s = shape_;
  const int64_t query = first_query(panel);
  const int64_t queries = first_query(panel + 1) - query;
  const int64_t width = round_up(queries, simd_->lanes);
  const int64_t key_stride = round_up(s.depth, simd_->lanes);
  const auto [plain, live] = task.extents[panel];
  const bool is_last = panel + 1 == task.end_panel;
  simd_->pack_panel(task.q + query * s.q.row, s.q.column, s.q.row, s.depth, queries, w.queries);
  std::fill_n(w.max, width, task.sinks != nullptr ? *task.sinks : -HUGE_VALF);
  std::fill_n(w.sum, width, task.sinks != nullptr ? 1.0F : 0.0F);

  for (int64_t key = 0; key < live; key += key_block_) {
    const int64_t keys = std::min(key_block_, live - key);
    multiply_small(*simd_, {w.keys + key * key_stride, w.queries, w.scores}, keys, width, s.depth,
                   key_stride, width);
    const float scale = cap_scores(*simd_, s, w.scores, keys * width);
    simd::ScoreBlock block = {width,   keys,  w.scores, scale,    nullptr,
                              nullptr, w.max, w.sum,    w.result, key > 0 ? s.value_depth : 0};
    if (key + keys > plain) lay_out_mask(task, query, queries, key, w, block);
    // The hardware cannot foresee short rows that lie far apart.
    if (panel == task.first_panel)
      block.upcoming[0] = {next.k + key * s.k.row, s.k.row, keys, s.depth};
    if (is_last) block.upcoming[1] = {next.v + key * s.v.row, s.v.row, keys, s.value_depth};
    if (key == 0) {
      const float* q = is_last ? next.q + first_query(next.first_panel) * s.q.row
                               : task.q + (query + queries) * s.q.row;
      block.upcoming[2] = {q, s.q.row, queries, s.depth};
    }
    simd_->softmax_block(block);
    if (task.key != nullptr) {
      const simd::Draws draws = {task.first_draw + query * s.draws.row + key * s.draws.column,
                                 s.draws.column, s.draws.row};
      simd_->training.drop(dropout_of(s.dropout, task.key), draws, w.scores, w.scores, keys, width);
    }
    multiply_small(
        *simd_,
        {w.values + key * s.value_depth, w.scores, w.result, nullptr, key > 0 ? w.result : nullptr},
        s.value_depth, width, keys, round_up(std::min(key_block_, s.keys - key), simd_->lanes),
        width);
  }

  float* factors = w.sum;
  simd_->unary({simd::Function::kReciprocal}, w.sum, factors, width);
  simd_->binary_rows(simd::Operator::kMul, {w.result, width, 1}, {factors, 0, 1}, w.result,
                     s.value_depth, width);
  float* y = task.y + query * s.y.row;
  simd_->transpose(w.result, width, s.value_depth, queries, y, s.y.row);
  for (int64_t i = 0; s.zeroes_nan && i < queries; ++i) {
    if (!std::isfinite(factors[i])) std::fill_n(y + i * s.y.row, s.value_depth, 0.0F);
  }
}

void Attention::lay_out_mask(const Task& task, int64_t query, int64_t queries, int64_t key,
                             const Workspace& w, simd::ScoreBlock& block) const {
  const AttentionShape& s = shape_;
  if (task.bias != nullptr) {
    simd_->pack_panel(task.bias + query * s.bias.row + key * s.bias.column, s.bias.column,
                      s.bias.row, block.keys, queries, w.bias);
    block.bias = w.bias;
  }
  if (task.kept == nullptr) return;
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  const int64_t stride = s.kept.row != 0 ? key_block_ : 0;
  for (int64_t i = 0; i < (stride != 0 ? queries : 1); ++i) {
    simd_->dequantize({&kOne, &kZero, 0, 8, false},
                      task.kept + (query + i) * s.kept.row + key * s.kept.column,
                      w.kept_rows + i * stride, s.kept.column != 0 ? block.keys : 1);
  }
  simd_->pack_panel(w.kept_rows, s.kept.column, stride, block.keys, queries, w.kept);
  block.kept = w.kept;
}

}  // namespace onward::cpu
