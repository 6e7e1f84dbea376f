#include "providers/cpu/compute/linear/transposed_product.h"

#include <algorithm>

namespace onward::cpu {
namespace {

/// Each block reads and writes the results, which takes this many rows to hide.
constexpr int64_t kMinBlockRows = 128;
constexpr int64_t kMaxBlockRows = 512;
/// A block should stay in the last cache.
constexpr int64_t kBlockBytes = int64_t{4} << 20;

constexpr int64_t kMaxParts = 16;
/// Each part has a result of its own if the result has at most this many floats.
constexpr int64_t kPartFloats = 32 << 10;

/// The blocks are equal, so the last may end in a few rows of zeros.
int64_t block_rows_for(const TransposedProduct::Sizes& s) {
  const int64_t fitting = kBlockBytes / (4 * s.count * (s.m + s.n));
  const int64_t rows = std::max<int64_t>(s.rows, 1);
  const int64_t blocks = ceil_div(rows, std::clamp(fitting, kMinBlockRows, kMaxBlockRows));
  return round_up(ceil_div(rows, blocks), blocks > 1 ? TransposedProduct::kSliceRows : 2);
}

}  // namespace

void TransposedProduct::Slice::give_a(int64_t product, const float* data, int64_t stride) const {
  float* target = scratch_ + product * sum_.a_floats_ + first % sum_.block_rows_;
  sum_.simd_->transpose(data, stride, rows, sum_.sizes_.m, target, sum_.a_stride_);
}

void TransposedProduct::Slice::give_b(int64_t product, const float* data, int64_t stride) const {
  const simd::Kernels& simd = *sum_.simd_;
  float* packed = scratch_ + sum_.b_offset(product);
  const int64_t row = first % sum_.block_rows_;
  for (int64_t column = 0; column < sum_.sizes_.n; column += simd.panel_width) {
    const int64_t columns = std::min(simd.panel_width, sum_.sizes_.n - column);
    simd.pack_panel(data + column, stride, 1, rows, columns,
                    packed + column * sum_.block_rows_ + packed_size(simd, row, columns));
  }
}

TransposedProduct::TransposedProduct(const simd::Kernels& simd, const Sizes& sizes, int threads)
    : simd_(&simd),
      sizes_(sizes),
      block_rows_(block_rows_for(sizes)),
      blocks_(ceil_div(std::max<int64_t>(sizes.rows, 1), block_rows_)),
      parts_(blocks_ >= kMaxParts && sizes.count * sizes.m * sizes.n <= kPartFloats ? kMaxParts
                                                                                    : 1),
      threads_(parts_ > 1 ? threads : 1),
      a_stride_(odd_lines(block_rows_)),
      a_floats_(odd_lines(sizes.m * a_stride_)),
      b_floats_(odd_lines(packed_size(simd, block_rows_, sizes.n))),
      gemm_(simd,
            {.m = sizes.m,
             .n = sizes.n,
             .depth = words_in(block_rows_, sizes.words),
             .a_stride = a_stride_,
             .c_stride = sizes.n,
             .words = sizes.words},
            {}, parts_ > 1 ? 1 : threads, sizes.count) {}

int64_t TransposedProduct::block_floats() const {
  return b_offset(sizes_.count * (sizes_.words == Words::kFloat32 ? 1 : 2));
}

size_t TransposedProduct::scratch_bytes() const {
  const int64_t results = parts_ > 1 ? parts_ * sizes_.count * result_stride() : 0;
  return (threads_ * block_floats() + results) * sizeof(float);
}

int64_t TransposedProduct::result_stride() const { return odd_lines(sizes_.m * sizes_.n); }

void TransposedProduct::run(Team& team, FunctionRef<void(const Slice&, int)> fill, float* results,
                            float* scratch) const {
  if (parts_ == 1) return run_blocks(team, 0, blocks_, fill, results, scratch);
  float* partial = scratch + threads_ * block_floats();
  const int64_t stride = sizes_.count * result_stride();
  team.for_each(parts_, [&](int64_t part, int member) {
    Team alone(1);
    run_blocks(
        alone, blocks_ * part / parts_, blocks_ * (part + 1) / parts_,
        [&](const Slice& slice, int) { fill(slice, member); }, partial + part * stride,
        scratch + member * block_floats());
  });
  for (int64_t at = 0; at < stride; at += result_stride()) {
    simd_->reduce_columns(simd::Operator::kAdd, partial + at, stride, parts_, sizes_.m * sizes_.n,
                          results + at);
  }
}

void TransposedProduct::run_blocks(Team& team, int64_t block, int64_t end,
                                   FunctionRef<void(const Slice&, int)> fill, float* results,
                                   float* scratch) const {
  const bool is_paired = sizes_.words != Words::kFloat32;
  for (int64_t next = block; next < end; ++next) {
    lay_out_block(team, next * block_rows_, fill, scratch);
    if (is_paired) pair_words(team, scratch);
    gemm_.run(team, [&](int64_t i) {
      float* c = results + i * result_stride();
      return GemmOperands{scratch + i * a_floats_,
                          scratch + b_offset(is_paired ? sizes_.count + i : i), c, nullptr,
                          next > block ? c : nullptr};
    });
  }
}

void TransposedProduct::lay_out_block(Team& team, int64_t first,
                                      FunctionRef<void(const Slice&, int)> fill,
                                      float* scratch) const {
  const int64_t end = std::min(first + block_rows_, sizes_.rows);
  const auto cycles = static_cast<double>(block_rows_ * sizes_.count * (sizes_.m + sizes_.n));
  team.for_each(ceil_div(end - first, kSliceRows), cycles / 2, [&](int64_t i, int member) {
    const int64_t row = first + i * kSliceRows;
    fill({*this, scratch, row, std::min(kSliceRows, end - row)}, member);
  });
  if (end == first + block_rows_) return;
  const std::vector<float> zeros(std::max(sizes_.m, sizes_.n));
  const Slice rest(*this, scratch, end, first + block_rows_ - end);
  for (int64_t i = 0; i < sizes_.count; ++i) {
    rest.give_a(i, zeros.data(), 0);
    rest.give_b(i, zeros.data(), 0);
  }
}

void TransposedProduct::pair_words(Team& team, float* scratch) const {
  const int64_t pairs = block_rows_ / 2;
  const int64_t width = simd_->panel_width;
  const int64_t parts = sizes_.m + ceil_div(sizes_.n, width);
  team.for_ranges(sizes_.count * parts, static_cast<double>(pairs), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const int64_t product = i / parts;
      if (i % parts < sizes_.m) {
        float* row = scratch + product * a_floats_ + i % parts * a_stride_;
        simd_->bf16.narrow(row, pairs, row);
        continue;
      }
      const int64_t column = (i % parts - sizes_.m) * width;
      simd_->bf16.pair_rows(scratch + b_offset(product) + column * block_rows_, pairs,
                            round_up(std::min(width, sizes_.n - column), simd_->lanes),
                            scratch + b_offset(sizes_.count + product) + column * pairs);
    }
  });
}

}  // namespace onward::cpu
