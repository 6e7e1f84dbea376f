// Attention, a block of keys and a few queries at a time. A running softmax joins the blocks, so
// memory does not grow with the square of the length.

#include <algorithm>
#include <bit>
#include <cmath>

#include "providers/cpu/compute/gemm.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

/// Packed, this many keys and values of depth 64 take a quarter of a megabyte, and stay in L2.
constexpr int64_t kKeyBlock = 512;
/// Their scores against a block of keys stay in L1.
constexpr int64_t kQueryTile = 12;
/// Each task packs its head's keys, so queries are split among tasks only to give threads work.
constexpr int64_t kTasksPerThread = 2;
constexpr int64_t kMinTaskQueries = 48;

/// Strides over [batch, head, row, column]; zero where the operand is broadcast.
struct Strides {
  Strides() = default;
  Strides(const Shape& shape, const Ints& permutation) {
    const Ints strides = permute(broadcast_strides(shape, 4), permutation);
    batch = strides[0];
    head = strides[1];
    row = strides[2];
    column = strides[3];
  }

  int64_t batch = 0;
  int64_t head = 0;
  int64_t row = 0;
  int64_t column = 0;
};

class Attention {
 public:
  Attention(Setup& s, const Simd& simd)
      : simd_(&simd), scale_(s.node.real("scale")), zeroes_nan_(s.node.flag("zero_nan_rows")) {
    const auto permutation = [&](size_t i) { return s.node.ints(kAttentionPermutations[i]); };
    const Ints from_output = inverse_permutation(permutation(3));
    const Shape result = permute(s.out_shape(), from_output);
    batch_ = result[0];
    heads_ = result[1];
    queries_ = result[2];
    value_depth_ = result[3];
    depth_ = permute(s.shape(0), permutation(0))[3];
    keys_ = permute(s.shape(2), permutation(2))[2];
    q_ = {s.shape(0), permutation(0)};
    k_ = {s.shape(1), permutation(1)};
    v_ = {s.shape(2), permutation(2)};
    y_ = {s.out_shape(), from_output};
    if (s.has(3)) bias_ = {s.shape(3), iota(0, 4)};
    if (s.has(4)) kept_ = {s.shape(4), iota(0, 4)};

    key_block_ = ceil_div(keys_, std::max<int64_t>(ceil_div(keys_, kKeyBlock), 1));
    const int64_t splits = std::min(ceil_div(kTasksPerThread * s.threads(), batch_ * heads_),
                                    ceil_div(queries_, kMinTaskQueries));
    task_queries_ = round_up(ceil_div(queries_, s.threads() > 1 ? splits : 1), kQueryTile);
    score_stride_ = round_up(key_block_, simd.lanes);
    thread_floats_ = round_up(Workspace(*this, nullptr).floats, 16);
    scratch_ = s.reserve(s.threads() * thread_floats_ * sizeof(float));
  }

  void operator()(const Call& call) const {
    const int64_t splits = ceil_div(queries_, task_queries_);
    const auto task = [&](int64_t i, int member) {
      const Workspace w(*this, call.scratch<float>(scratch_) + member * thread_floats_);
      attend(call, w, i / splits / heads_, i / splits % heads_, i % splits * task_queries_);
    };
    const int64_t tasks = batch_ * heads_ * splits;
    const auto work = static_cast<double>(batch_ * heads_ * queries_) *
                      static_cast<double>((keys_ + 16) * (depth_ + value_depth_ + 16));
    Team alone(1);
    const bool is_shared = Team::is_worth_sharing(work / static_cast<double>(2 * simd_->lanes));
    (is_shared ? call.team() : alone).for_each(tasks, task);
  }

 private:
  /// One thread's scratch memory.
  struct Workspace {
    Workspace(const Attention& a, float* start) {
      const auto take = [&](int64_t count) {
        float* part = start != nullptr ? start + floats : nullptr;
        floats += round_up(count, 16);
        return part;
      };
      keys = take(packed_size(*a.simd_, a.depth_, a.key_block_));
      values = take(packed_size(*a.simd_, a.key_block_, a.value_depth_));
      scores = take(kQueryTile * a.score_stride_);
      bias = take(kQueryTile * a.score_stride_);
      max = take(a.task_queries_);
      sum = take(a.task_queries_);
      factors = take(kQueryTile);
    }

    int64_t floats = 0;
    float* keys;
    float* values;
    float* scores;
    float* bias;
    float* max;
    float* sum;
    float* factors;
  };

  void attend(const Call& call, const Workspace& w, int64_t batch, int64_t head,
              int64_t first_query) const {
    const auto own = [&](auto* all, const Strides& strides, int64_t row) {
      return all + batch * strides.batch + head * strides.head + row * strides.row;
    };
    const int64_t queries = std::min(task_queries_, queries_ - first_query);
    float* y = own(call.out<float>(), y_, first_query);
    for (int64_t row = 0; keys_ == 0 && row < queries; ++row) {
      std::fill_n(y + row * y_.row, value_depth_, 0.0F);
    }
    std::fill_n(w.max, queries, -HUGE_VALF);
    std::fill_n(w.sum, queries, 0.0F);

    for (int64_t key = 0; key < keys_; key += key_block_) {
      const int64_t keys = std::min(key_block_, keys_ - key);
      pack(*simd_, {own(call.in<float>(1), k_, key), depth_, keys, k_.column, k_.row}, w.keys);
      pack(*simd_, {own(call.in<float>(2), v_, key), keys, value_depth_, v_.row, v_.column},
           w.values);
      for (int64_t row = 0; row < queries; row += kQueryTile) {
        const int64_t rows = std::min(kQueryTile, queries - row);
        multiply_small(*simd_, {own(call.in<float>(0), q_, first_query + row), w.keys, w.scores},
                       rows, keys, depth_, q_.row, score_stride_);
        simd::ScoreBlock block = {w.scores, score_stride_, rows,        keys,        scale_,
                                  nullptr,  bias_.row,     w.max + row, w.sum + row, w.factors};
        if (const auto* bias = call.in<float>(3)) {
          set_bias(block, own(bias, bias_, first_query + row) + key * bias_.column, w.bias);
        }
        if (const auto* kept = call.in<uint8_t>(4)) {
          clear_masked(block, own(kept, kept_, first_query + row) + key * kept_.column);
        }
        simd_->softmax_block(block);

        float* tile = y + row * y_.row;
        if (key > 0) simd_->scale_rows(tile, y_.row, rows, value_depth_, w.factors);
        multiply_small(*simd_, {w.scores, w.values, tile, nullptr, key > 0 ? tile : nullptr}, rows,
                       value_depth_, keys, score_stride_, y_.row);
        if (key + keys == keys_) divide_by_sums(tile, rows, w.sum + row, w.factors);
      }
    }
  }

  /// The softmax kernel wants a number for each key, so a bias that has one for all is spread out.
  void set_bias(simd::ScoreBlock& block, const float* bias, float* spread) const {
    block.bias = bias;
    if (bias_.column != 0) return;
    for (int64_t row = 0; row < block.rows; ++row) {
      std::fill_n(spread + row * score_stride_, block.keys, bias[row * bias_.row]);
    }
    block.bias = spread;
    block.bias_stride = score_stride_;
  }

  void clear_masked(const simd::ScoreBlock& block, const uint8_t* kept) const {
    for (int64_t row = 0; row < block.rows; ++row, kept += kept_.row) {
      float* scores = block.scores + row * block.stride;
      if (kept_.column == 0 && *kept == 0) std::fill_n(scores, block.keys, 0.0F);
      if (kept_.column == 0) continue;
      // Masking the bits has no branch, so the compiler vectorises it.
      std::transform(scores, scores + block.keys, kept, scores, [](float score, uint32_t keep) {
        return std::bit_cast<float>(std::bit_cast<uint32_t>(score) & -keep);
      });
    }
  }

  void divide_by_sums(float* tile, int64_t rows, const float* sums, float* factors) const {
    for (int64_t row = 0; row < rows; ++row) factors[row] = 1 / sums[row];
    simd_->scale_rows(tile, y_.row, rows, value_depth_, factors);
    for (int64_t row = 0; zeroes_nan_ && row < rows; ++row) {
      if (!std::isfinite(factors[row])) std::fill_n(tile + row * y_.row, value_depth_, 0.0F);
    }
  }

  const Simd* simd_;
  float scale_;
  bool zeroes_nan_;
  int64_t batch_, heads_, queries_, keys_, depth_, value_depth_;
  Strides q_, k_, v_, bias_, kept_, y_;
  int64_t key_block_, task_queries_, score_stride_, thread_floats_;
  size_t scratch_;
};

}  // namespace

void add_attention(KernelTable& table) {
  table.add(kAttention, any_type,
            [](Setup& s, const Simd& simd) -> Launch { return Attention(s, simd); });
}

}  // namespace onward::cpu
