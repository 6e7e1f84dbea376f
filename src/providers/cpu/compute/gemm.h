// Matrix products in float32, over a right operand that has been packed into panels.
#pragma once

#include <span>

#include "base/shape.h"
#include "base/thread_pool.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// A matrix in memory. It may be unaligned, if it is only to be packed.
struct MatrixView {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

/// How many floats a packed matrix takes. Its panels follow each other, each with all the rows.
inline int64_t packed_size(const simd::Kernels& simd, int64_t rows, int64_t columns) {
  return rows * round_up(columns, simd.lanes);
}
void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed);
void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed, Team& team);

/// The memory of one product: C = activation(A @ B + bias + addend).
struct GemmOperands {
  const float* a;
  const float* packed_b;
  float* c;
  const float* bias = nullptr;
  const float* addend = nullptr;  ///< Laid out like C, and may be C.
};

struct GemmShape {
  int64_t m;
  int64_t n;
  /// The length of a row of A, or of each of its segments.
  int64_t depth;
  int64_t a_stride;
  int64_t c_stride;
  /// As in `simd::Panel`. Empty `row_offsets` means that rows are `a_stride` apart.
  Ints row_offsets = {};
  Ints segment_offsets = {0};
};

/// A product of a fixed shape, cut into blocks for the caches and into tasks for the threads.
class Gemm {
 public:
  /// It is run on `count` sets of operands at once, such as a convolution's groups.
  Gemm(const simd::Kernels& simd, GemmShape shape, simd::Activation activation, int threads,
       int64_t count = 1);

  void run(Team& team, FunctionRef<GemmOperands(int64_t)> operands) const;
  void run(Team& team, const GemmOperands& operands) const {
    run(team, [&](int64_t) { return operands; });
  }

 private:
  /// A stretch of the inner dimension: whole segments, or part of one.
  struct Chunk {
    int64_t first_segment;
    int64_t segments;
    int64_t start;
    int64_t depth;
  };

  void run_task(const GemmOperands& operands, int64_t block, int64_t panel) const;

  const simd::Kernels* simd_;
  GemmShape shape_;
  simd::Activation activation_;
  int64_t count_;
  int64_t k_;
  int64_t panels_;
  int64_t blocks_;
  int64_t block_rows_;
  bool is_shared_;
  std::vector<Chunk> chunks_;
};

/// One product on the calling thread, for matrices that are in the cache already.
void multiply_small(const simd::Kernels& simd, const GemmOperands& operands, int64_t m, int64_t n,
                    int64_t k, int64_t a_stride, int64_t c_stride);

}  // namespace onward::cpu
