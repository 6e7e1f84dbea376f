// transpose(A) @ B, where both have a row for each token or pixel: the gradient of a weight.
#pragma once

#include "providers/cpu/compute/linear/gemm.h"

namespace onward::cpu {

/// The rows are taken a block at a time. The threads lay out a block, slice by slice, and then
/// multiply it, so neither operand need ever exist as a whole. Where the result is small, each
/// thread takes whole *parts* of the rows instead, whose results are added at the end.
class TransposedProduct {
 public:
  static constexpr int64_t kSliceRows = 16;

  /// There are `count` such products, of [rows, m] and [rows, n].
  struct Sizes {
    int64_t rows;
    int64_t m;
    int64_t n;
    int64_t count = 1;
    Words words = Words::kFloat32;
  };

  /// A Slice is some rows, which the caller gives for both operands of each product. A row's
  /// numbers follow each other.
  class Slice {
   public:
    int64_t first;
    int64_t rows;

    void give_a(int64_t product, const float* data, int64_t stride) const;
    void give_b(int64_t product, const float* data, int64_t stride) const;

   private:
    friend class TransposedProduct;
    Slice(const TransposedProduct& sum, float* scratch, int64_t first, int64_t rows)
        : first(first), rows(rows), sum_(sum), scratch_(scratch) {}

    const TransposedProduct& sum_;
    float* scratch_;
  };

  TransposedProduct(const simd::Kernels& simd, const Sizes& sizes, int threads);

  size_t scratch_bytes() const;
  /// Returns the distance from one product's result to the next one's.
  int64_t result_stride() const;
  /// `fill` also gets the number of the team's member.
  void run(Team& team, FunctionRef<void(const Slice&, int)> fill, float* results,
           float* scratch) const;

 private:
  /// Computes the blocks from `block` to `end`.
  void run_blocks(Team& team, int64_t block, int64_t end, FunctionRef<void(const Slice&, int)> fill,
                  float* results, float* scratch) const;
  void lay_out_block(Team& team, int64_t first, FunctionRef<void(const Slice&, int)> fill,
                     float* scratch) const;
  /// Rounds A where it lies, and B into a place of its own.
  void pair_words(Team& team, float* scratch) const;
  int64_t block_floats() const;
  int64_t b_offset(int64_t product) const { return sizes_.count * a_floats_ + product * b_floats_; }

  const simd::Kernels* simd_;
  Sizes sizes_;
  int64_t block_rows_;
  int64_t blocks_;
  int64_t parts_;
  int threads_;
  int64_t a_stride_;
  int64_t a_floats_;
  int64_t b_floats_;
  Gemm gemm_;
};

}  // namespace onward::cpu
