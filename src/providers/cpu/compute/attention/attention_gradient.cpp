#include "providers/cpu/compute/attention/attention_gradient.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/compute/random/dropout.h"

namespace onward::cpu {
namespace {

/// A block of this many queries is deep enough for the products that sum over queries. Three such
/// blocks of scores stay in the L2 cache for up to 512 keys.
constexpr int64_t kBlockQueries = 64;

}  // namespace

struct AttentionGradient::Workspace {
  Workspace(const AttentionGradient& a, float* start) {
    const auto take = [&](int64_t count) {
      float* part = start != nullptr ? start + floats : nullptr;
      floats += odd_lines(count);
      return part;
    };
    const AttentionShape& s = a.shape_;
    keys = take(packed_size(*a.simd_, s.keys, s.depth));
    keys_across = take(packed_size(*a.simd_, s.depth, s.keys));
    values_across = take(packed_size(*a.simd_, s.value_depth, s.keys));
    dk_across = take(s.depth * s.keys);
    dv_across = take(s.value_depth * s.keys);
    weights = take(kBlockQueries * s.keys);
    gradient = take(kBlockQueries * s.keys);
    packed = take(packed_size(*a.simd_, kBlockQueries, s.keys));
    rows_across = take(std::max(s.depth, s.value_depth) * kBlockQueries);
  }

  int64_t floats = 0;
  // "Across" means transposed. The first three are packed.
  float* keys;
  float* keys_across;
  float* values_across;
  float* dk_across;
  float* dv_across;
  // Holds a row of live keys for each query of the block.
  float* weights;
  float* gradient;

  float* packed;
  float* rows_across;
};

/// Some queries of one head.
struct AttentionGradient::Block : AttentionGradientOperands {
  int64_t queries;
  int64_t keys;  ///< All keys after this many are masked.
  simd::Draws draws;

  /// Zeroes the scores that are not kept.
  void keep(float* scores, const HeadStrides& strides) const {
    for (int64_t row = 0; kept != nullptr && row < queries; ++row, scores += keys) {
      const uint8_t* flags = kept + row * strides.row;
      if (strides.column == 0) {
        std::fill_n(scores, *flags != 0 ? 0 : keys, 0.0F);
      } else {
        std::transform(scores, scores + keys, flags, scores,
                       [](float score, uint8_t flag) { return flag != 0 ? score : 0; });
      }
    }
  }
};

AttentionGradient::AttentionGradient(const simd::Kernels& simd, const AttentionGradientShape& shape,
                                     int threads)
    : simd_(&simd),
      shape_(shape),
      threads_(threads),
      thread_floats_(Workspace(*this, nullptr).floats) {}

void AttentionGradient::run(Team& team, const AttentionGradientOperands& all,
                            float* scratch) const {
  const AttentionGradientShape& s = shape_;
  team.for_each(s.batch * s.heads, [&](int64_t i, int member) {
    const auto offset = [&](const HeadStrides& strides) {
      return i / s.heads * strides.batch + i % s.heads * strides.head;
    };
    const auto own = [&](auto* data, const HeadStrides& strides) {
      return data != nullptr ? data + offset(strides) : data;
    };
    run_head({{own(all.q, s.q), own(all.k, s.k), own(all.v, s.v), own(all.bias, s.bias),
               own(all.kept, s.kept), nullptr, all.key},
              own(all.dy, s.y),
              own(all.dq, s.dq),
              own(all.dk, s.dk),
              own(all.dv, s.dv)},
             offset(s.draws), Workspace(*this, scratch + member * thread_floats_));
  });
}

void AttentionGradient::run_head(const AttentionGradientOperands& head, int64_t first_draw,
                                 const Workspace& w) const {
  const AttentionGradientShape& s = shape_;
  pack(*simd_, {head.k, s.keys, s.depth, s.k.row, s.k.column}, w.keys);
  pack(*simd_, {head.k, s.depth, s.keys, s.k.column, s.k.row}, w.keys_across);
  pack(*simd_, {head.v, s.value_depth, s.keys, s.v.column, s.v.row}, w.values_across);
  std::fill_n(w.dk_across, s.depth * s.keys, 0.0F);
  std::fill_n(w.dv_across, s.value_depth * s.keys, 0.0F);
  for (int64_t query = 0; query < s.queries; query += kBlockQueries) {
    Block block = {head,
                   std::min(kBlockQueries, s.queries - query),
                   0,
                   {first_draw + query * s.draws.row, s.draws.row, s.draws.column}};
    block.q += query * s.q.row;
    block.dy += query * s.y.row;
    block.dq += query * s.dq.row;
    if (block.bias != nullptr) block.bias += query * s.bias.row;
    if (block.kept != nullptr) block.kept += query * s.kept.row;
    block.keys = live_keys(block.bias, block.queries);
    run_block(block, w);
  }
  simd_->transpose(w.dk_across, s.keys, s.depth, s.keys, head.dk, s.dk.row);
  simd_->transpose(w.dv_across, s.keys, s.value_depth, s.keys, head.dv, s.dv.row);
}

/// The count is rounded up to whole panels, since the keys are packed in those.
int64_t AttentionGradient::live_keys(const float* bias, int64_t queries) const {
  const AttentionShape& s = shape_;
  if (bias == nullptr || s.bias.column == 0) return s.keys;
  int64_t live = 0;
  for (int64_t row = s.bias.row != 0 ? queries : 1; row-- > 0 && live < s.keys;) {
    live = std::max(live, simd_->mask_extent(bias + row * s.bias.row, s.keys).live);
  }
  return std::min(round_up(live, simd_->panel_width), s.keys);
}

void AttentionGradient::find_weights(const Block& block, const Workspace& w) const {
  const AttentionShape& s = shape_;
  const int64_t keys = block.keys;
  multiply_small(*simd_, {block.q, w.keys_across, w.weights}, block.queries, keys, s.depth, s.q.row,
                 keys);
  simd_->binary(simd::Operator::kMul, w.weights, 1, &s.scale, 0, w.weights, block.queries * keys);
  block.keep(w.weights, s.kept);
  if (block.bias != nullptr) {
    simd_->binary_rows(simd::Operator::kAdd, {w.weights, keys, 1},
                       {block.bias, s.bias.row, s.bias.column}, w.weights, block.queries, keys);
  }
  simd_->softmax(w.weights, w.weights, block.queries, keys, false);
  for (int64_t row = 0; s.zeroes_nan && row < block.queries; ++row) {
    if (std::isnan(w.weights[row * keys])) std::fill_n(w.weights + row * keys, keys, 0.0F);
  }
}

void AttentionGradient::run_block(const Block& block, const Workspace& w) const {
  const AttentionGradientShape& s = shape_;
  const int64_t queries = block.queries;
  const int64_t keys = block.keys;
  const auto drop = [&](float* scores) {
    if (block.key == nullptr) return;
    simd_->training.drop(dropout_of(s.dropout, block.key), block.draws, scores, scores, queries,
                         keys);
  };
  if (keys > 0) {
    find_weights(block, w);
    multiply_small(*simd_, {block.dy, w.values_across, w.gradient}, queries, keys, s.value_depth,
                   s.y.row, keys);
    drop(w.gradient);
    simd_->training.softmax_gradient(w.weights, w.gradient, queries, keys, s.scale);
    block.keep(w.gradient, s.kept);
    drop(w.weights);
    add_product(block, {block.dy, queries, s.value_depth, s.y.row, 1}, w.weights, w.dv_across, w);
    add_product(block, {block.q, queries, s.depth, s.q.row, 1}, w.gradient, w.dk_across, w);
  }
  for (int64_t column = 0; column < s.depth; column += simd_->panel_width) {
    multiply_small(*simd_, {w.gradient, w.keys + column * s.keys, block.dq + column}, queries,
                   std::min(simd_->panel_width, s.depth - column), keys, keys, s.dq.row);
  }
}

void AttentionGradient::add_product(const Block& block, MatrixView rows, const float* scores,
                                    float* sums, const Workspace& w) const {
  if (rows.columns == 0) return;
  simd_->transpose(rows.data, rows.row_stride, rows.rows, rows.columns, w.rows_across,
                   kBlockQueries);
  pack(*simd_, {scores, block.queries, block.keys, block.keys, 1}, w.packed);
  multiply_small(*simd_, {w.rows_across, w.packed, sums, nullptr, sums}, rows.columns, block.keys,
                 block.queries, kBlockQueries, shape_.keys);
}

}  // namespace onward::cpu
