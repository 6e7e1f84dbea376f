// Attention over a cache, and what prepares its operands.

#include "ops/attention/causal_attention.h"

#include <cmath>
#include <cstring>

#include "ops/attention/rotary.h"
#include "providers/cpu/compute/attention/attention.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Each entry of the batch has its own number of keys, known only in the run, and so is a plain
/// attention of its own.
class CausalAttention {
 public:
  CausalAttention(Setup& s, const Simd& simd)
      : simd_(&simd),
        batch_(s.shape()[0]),
        capacity_(s.shape(1)[2]),
        window_(ops::causal_window(s.node, s.shape(), s.shape(1))),
        shares_entries_(batch_ >= 2 * int64_t{s.threads()}),
        threads_(shares_entries_ ? 1 : s.threads()) {
    const Shape q = s.shape();
    const HeadStrides queries = {product(q, 1), q[3], product(q, 2), 1};
    const HeadStrides cache = {product(s.shape(1), 1), capacity_ * q[3], q[3], 1};
    shape_ = {.batch = 1,
              .heads = q[2],
              .queries = q[1],
              .keys = round_up(capacity_, Attention::kMaxKeyBlock),
              .depth = q[3],
              .value_depth = q[3],
              .q = queries,
              .k = cache,
              .v = cache,
              .y = queries,
              .scale = s.node.real("scale"),
              .zeroes_nan = s.node.flag("zero_nan_rows"),
              .group = q[2] / s.shape(1)[1],
              .softcap = s.node.real("softcap")};
    mask_floats_ = round_up(capacity_ + q[1], 16);
    if (s.has(ops::kCausalBias)) {
      const Shape bias = s.shape(ops::kCausalBias);
      const Ints strides = broadcast_strides(bias, 4);
      given_ = {strides[0], strides[1], strides[2], strides[3]};
      bias_heads_ = bias[1];
      most_keys_ = std::min(capacity_, bias[3]);
      shape_.bias = {0, bias_heads_ > 1 ? q[1] * capacity_ : 0, capacity_, 1};
    } else {
      shape_.bias = {0, 0, -1, 1};
      most_keys_ = capacity_;
    }
    bias_floats_ = round_up(element_count(Shape{bias_heads_, q[1], capacity_}), 16);
    entry_bytes_ =
        round_up(4 * (mask_floats_ + bias_floats_) +
                     static_cast<int64_t>(Attention(simd, shape_, threads_).scratch_bytes()),
                 Device::kAlignment);
    scratch_ = s.reserve(entry_bytes_ * (shares_entries_ ? s.threads() : 1));
  }

  void operator()(const Call& call) const {
    if (!shares_entries_) {
      for (int64_t i = 0; i < batch_; ++i) attend(call, i, call.team(), call.scratch(scratch_));
      return;
    }
    call.team().for_each(batch_, [&](int64_t i, int member) {
      Team alone(1);
      attend(call, i, alone, call.scratch(scratch_ + member * entry_bytes_));
    });
  }

 private:
  void attend(const Call& call, int64_t entry, Team& team, std::byte* scratch) const {
    AttentionShape s = shape_;
    const int64_t start = call.in<int64_t>(ops::kCausalStarts)[entry];
    require(start >= 0 && start <= (most_keys_ < capacity_ ? most_keys_ - s.queries : capacity_),
            "{} new keys after {} old ones do not fit a cache, or a bias, of {}", s.queries, start,
            most_keys_);
    const int64_t first_key = std::max<int64_t>(start + 1 - window_, 0);
    const int64_t slots = start + s.queries - first_key;
    s.keys = std::min(slots, capacity_ - first_key);
    const int64_t cache = entry * s.k.batch + first_key * s.k.row;
    AttentionOperands operands = {.q = call.in<float>(0) + entry * s.q.batch,
                                  .k = call.in<float>(1) + cache,
                                  .v = call.in<float>(2) + cache,
                                  .y = call.out<float>() + entry * s.y.batch,
                                  .sinks = call.in<float>(ops::kCausalSinks)};
    auto* floats = reinterpret_cast<float*>(scratch);
    if (s.queries > 1 || bias_heads_ > 0) operands.bias = lay_out_mask(s, slots, floats);
    if (bias_heads_ > 0) {
      const float* given = call.in<float>(ops::kCausalBias) + entry * given_.batch + first_key;
      operands.bias = add_bias(s, operands.bias, given, floats + mask_floats_);
    }
    Attention(*simd_, s, threads_).run(team, operands, scratch + 4 * (mask_floats_ + bias_floats_));
  }

  /// The mask depends on a key's distance from its query alone. So one line holds it all, if each
  /// query starts a slot before the last one. The last query is at the last of `slots`. Returns
  /// where the first starts.
  const float* lay_out_mask(const AttentionShape& s, int64_t slots, float* line) const {
    const int64_t hidden = std::max<int64_t>(slots - window_, 0);
    std::fill_n(line, s.keys + s.queries - 1, -HUGE_VALF);
    std::fill(line + hidden, line + slots, 0.0F);
    return line + s.queries - 1;
  }

  const float* add_bias(const AttentionShape& s, const float* mask, const float* given,
                        float* sum) const {
    for (int64_t head = 0; head < bias_heads_; ++head) {
      for (int64_t query = 0; query < s.queries; ++query) {
        simd_->binary(simd::Operator::kAdd, mask - query, 1,
                      given + head * given_.head + query * given_.row, given_.column,
                      sum + head * s.bias.head + query * s.bias.row, s.keys);
      }
    }
    return sum;
  }

  const Simd* simd_;
  int64_t batch_;
  int64_t capacity_;
  int64_t window_;
  /// Says whether the threads take whole entries.
  bool shares_entries_;
  int threads_;
  /// This is the shape of one entry of the batch, with the most keys.
  AttentionShape shape_;
  HeadStrides given_;
  int64_t bias_heads_ = 0;
  int64_t most_keys_;
  int64_t mask_floats_;
  int64_t bias_floats_;
  int64_t entry_bytes_;
  size_t scratch_;
};

template <int64_t kStep>
void rotate_pairs(const float* x, float* y, int64_t partner, const float* cos, const float* sin,
                  int64_t pairs) {
  for (int64_t i = 0; i < pairs; ++i) {
    const float first = x[i * kStep];
    const float second = x[i * kStep + partner];
    y[i * kStep] = cos[i] * first - sin[i] * second;
    y[i * kStep + partner] = sin[i] * first + cos[i] * second;
  }
}

Launch rotate(Setup& s) {
  return [shape = s.shape(), strides = broadcast_strides(s.shape(1), 4), pairs = s.shape(1)[3],
          interleaved = s.node.flag("interleaved")](const Call& call) {
    const int64_t depth = shape[3];
    const auto rotate_rows = [&](int64_t outer, int64_t end) {
      for (; outer < end; ++outer) {
        int64_t angles = outer / shape[1] * strides[0] + outer % shape[1] * strides[1];
        const float* x = call.in<float>(0) + outer * shape[2] * depth;
        float* y = call.out<float>() + outer * shape[2] * depth;
        for (int64_t i = 0; i < shape[2]; ++i, angles += strides[2], x += depth, y += depth) {
          const float* cos = call.in<float>(1) + angles;
          const float* sin = call.in<float>(2) + angles;
          interleaved ? rotate_pairs<2>(x, y, 1, cos, sin, pairs)
                      : rotate_pairs<1>(x, y, pairs, cos, sin, pairs);
          std::copy(x + 2 * pairs, x + depth, y + 2 * pairs);
        }
      }
    };
    call.team().for_ranges(shape[0] * shape[1], static_cast<double>(shape[2] * depth), rotate_rows);
  };
}

}  // namespace

void add_causal_attention(KernelTable& table) {
  table.add(ops::kCausalAttention, float32_only,
            [](Setup& s, const Simd& simd) -> Launch { return CausalAttention(s, simd); });
  table.add(ops::kRotate, float32_only, rotate);
}

}  // namespace onward::cpu
