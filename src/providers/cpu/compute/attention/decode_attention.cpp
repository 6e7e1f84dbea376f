#include "providers/cpu/compute/attention/decode_attention.h"

#include <algorithm>
#include <cmath>

namespace onward::cpu {
namespace {

using simd::Operator;

/// Where the keys are cut decides the rounding, so this depends on nothing.
constexpr int64_t kKeyBlock = 256;
/// This is how fast a core reads a key-value cache from main memory.
constexpr double kFloatsPerCycle = 1.5;

}  // namespace

bool DecodeAttention::suits(const simd::Kernels& simd, const AttentionShape& s) {
  return s.keys == 0 || (s.queries <= ceil_div(simd.lanes, 4) && s.dropout == 0 &&
                         s.q.column == 1 && s.k.column == 1 && s.v.column == 1);
}

DecodeAttention::DecodeAttention(const simd::Kernels& simd, const AttentionShape& shape,
                                 int threads)
    : simd_(&simd),
      shape_(shape),
      threads_(threads),
      rows_(shape.group * shape.queries),
      units_(shape.batch * shape.heads / shape.group),
      blocks_(ceil_div(shape.keys, kKeyBlock)),
      thread_floats_(round_up(rows_ * (kKeyBlock + shape.depth), 16)),
      part_floats_(round_up(rows_ * (shape.value_depth + 2), 16)) {}

size_t DecodeAttention::scratch_bytes() const {
  return (threads_ * thread_floats_ + units_ * blocks_ * part_floats_) * sizeof(float);
}

int64_t DecodeAttention::offset(int64_t unit, int64_t row, const HeadStrides& strides) const {
  const int64_t head = unit * shape_.group + row / shape_.queries;
  return head / shape_.heads * strides.batch + head % shape_.heads * strides.head +
         row % shape_.queries * strides.row;
}

int64_t DecodeAttention::live_keys(int64_t unit, const float* bias) const {
  if (bias == nullptr || shape_.bias.column == 0) return shape_.keys;
  int64_t live = 0;
  for (int64_t row = 0; row < rows_ && live < shape_.keys; ++row) {
    const float* own = bias + offset(unit, row, shape_.bias);
    // The last number alone mostly settles it.
    const bool is_whole = own[shape_.keys - 1] == 0;
    live = std::max(live, is_whole ? shape_.keys : simd_->mask_extent(own, shape_.keys).live);
  }
  return live;
}

void DecodeAttention::run(Team& team, const AttentionOperands& operands, float* scratch) const {
  const AttentionShape& s = shape_;
  float* parts = scratch + threads_ * thread_floats_;
  const auto floats = static_cast<double>(units_ * s.keys * (s.depth + s.value_depth));
  Team alone(1);
  Team& own = threads_ > 1 ? team : alone;
  own.for_each(units_ * blocks_, floats / kFloatsPerCycle, [&](int64_t task, int member) {
    attend(task / blocks_, task % blocks_ * kKeyBlock, operands, scratch + member * thread_floats_,
           parts + task * part_floats_);
  });
  own.for_ranges(units_, static_cast<double>(blocks_ * rows_ * (s.value_depth + 120)) / 4,
                 [&](int64_t unit, int64_t end) {
                   for (; unit < end; ++unit)
                     join(unit, operands, parts + unit * blocks_ * part_floats_);
                 });
}

void DecodeAttention::attend(int64_t unit, int64_t first_key, const AttentionOperands& all,
                             float* workspace, float* part) const {
  const AttentionShape& s = shape_;
  const int64_t keys = std::clamp<int64_t>(live_keys(unit, all.bias) - first_key, 0, kKeyBlock);
  const auto rows_of = [&](const float* data, const HeadStrides& strides, int64_t length) {
    const int64_t heads = s.heads / s.group;
    return simd::Rows{
        data + unit / heads * strides.batch + unit % heads * strides.head + first_key * strides.row,
        strides.row, keys, length};
  };
  float* scores = workspace;
  float* queries = workspace + rows_ * kKeyBlock;
  for (int64_t row = 0; row < rows_; ++row)
    std::copy_n(all.q + offset(unit, row, s.q), s.depth, queries + row * s.depth);
  simd_->dot_rows({queries, s.depth, rows_, s.depth}, rows_of(all.k, s.k, s.depth), scores,
                  kKeyBlock);

  for (int64_t row = 0; row < rows_; ++row) {
    float* own = scores + row * kKeyBlock;
    for (int64_t key = 0; all.kept != nullptr && key < keys; ++key) {
      if (all.kept[offset(unit, row, s.kept) + (first_key + key) * s.kept.column] == 0)
        own[key] = 0;
    }
    const float scale = cap_scores(*simd_, s, own, keys);
    simd_->binary(Operator::kMul, own, 1, &scale, 0, own, keys);
    if (all.bias != nullptr) {
      const float* bias = all.bias + offset(unit, row, s.bias) + first_key * s.bias.column;
      simd_->binary(Operator::kAdd, own, 1, bias, s.bias.column, own, keys);
    }
    const auto [top, sum] = simd_->exponentiate(own, keys);
    part[rows_ * s.value_depth + 2 * row] = top;
    part[rows_ * s.value_depth + 2 * row + 1] = sum;
  }
  simd_->weigh_rows({scores, kKeyBlock, rows_, keys}, rows_of(all.v, s.v, s.value_depth), part);
}

void DecodeAttention::join(int64_t unit, const AttentionOperands& all, const float* parts) const {
  const int64_t depth = shape_.value_depth;
  for (int64_t row = 0; row < rows_; ++row) {
    const auto figures = [&](int64_t block) {
      const float* own = parts + block * part_floats_ + rows_ * depth + 2 * row;
      return simd::Exponentials{own[0], own[1]};
    };
    const float sink =
        all.sinks != nullptr ? all.sinks[offset(unit, row, {.head = 1})] : -HUGE_VALF;
    float top = sink;
    for (int64_t block = 0; block < blocks_; ++block) top = std::max(top, figures(block).top);

    float* y = all.y + offset(unit, row, shape_.y);
    std::fill_n(y, depth, 0.0F);
    float sum = all.sinks != nullptr ? std::exp(sink - top) : 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      const float factor = std::exp(figures(block).top - top);
      sum += factor * figures(block).sum;
      const float* values = parts + block * part_floats_ + row * depth;
      for (int64_t i = 0; i < depth; ++i) y[i] += factor * values[i];
    }
    if (blocks_ == 0 || (shape_.zeroes_nan && std::isnan(sum))) {
      std::fill_n(y, depth, 0.0F);
    } else {
      simd_->binary(Operator::kDiv, y, 1, &sum, 0, y, depth);
    }
  }
}

}  // namespace onward::cpu
