// Matrix products with float32 sums, over a right operand that has been packed into panels.
#pragma once

#include <span>

#include "base/numbers/dtype.h"
#include "base/shape.h"
#include "base/system/thread_pool.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// A MatrixView is a matrix in memory. It may be unaligned, if it is only to be packed.
struct MatrixView {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

  MatrixView at(const float* start) const {
    return {start, rows, columns, row_stride, column_stride};
  }
};

/// Returns a dense matrix of this shape, or its transpose, that lies nowhere yet.
inline MatrixView matrix_of(const Shape& shape, bool transposed) {
  return transposed ? MatrixView{nullptr, shape[1], shape[0], 1, shape[1]}
                    : MatrixView{nullptr, shape[0], shape[1], shape[1], 1};
}

/// Rounds up to an odd number of cache lines. With other strides, rows share a few sets of the
/// cache.
inline int64_t odd_lines(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

/// Returns how many floats a packed matrix takes. Its panels follow each other, each with all the
/// rows.
inline int64_t packed_size(const simd::Kernels& simd, int64_t rows, int64_t columns) {
  return rows * round_up(columns, simd.lanes);
}
void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed);

/// Says what a product's operands are made of. In bfloat16 two neighbours along the inner dimension
/// share a word, and all else treats that word as a float32 of a matrix that is half as deep.
enum class Words : uint8_t { kFloat32, kBf16Pairs };

inline int64_t words_in(int64_t numbers, Words words) {
  return words == Words::kBf16Pairs ? numbers / 2 : numbers;
}

inline simd::FloatType float_type_of(DType dtype) {
  return dtype == DType::kFloat32   ? simd::FloatType::kFloat32
         : dtype == DType::kFloat16 ? simd::FloatType::kFloat16
                                    : simd::FloatType::kBFloat16;
}

inline int64_t bytes_in(simd::FloatType type) { return type == simd::FloatType::kFloat32 ? 4 : 2; }

/// Fills words from `count` numbers of A.
void make_words(const simd::Kernels& simd, Words words, const float* x, int64_t count, float* y);
void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed, Team& team,
          Words words = Words::kFloat32);
/// Packs `part` as the rows from `row` on of a matrix that has `depth` of them. If they become
/// pairs, it may have no more rows than a panel has columns.
void pack_rows(const simd::Kernels& simd, const MatrixView& part, int64_t row, int64_t depth,
               float* packed, Words words);

/// These are the operands of one product: C = activation(A @ B + bias + addend).
struct GemmOperands {
  const float* a;
  const float* packed_b;
  float* c;
  const float* bias = nullptr;
  const float* addend = nullptr;  ///< It is laid out like C, and may be C.
};

struct RowAxis {
  int64_t count;
  int64_t stride;
};

struct GemmShape {
  int64_t m;
  int64_t n;
  /// This is the length of a row of A, or of each of its strips.
  int64_t depth;
  int64_t a_stride;
  int64_t c_stride;
  /// If not empty, the rows of A lie on this grid, outermost axis first, and not `a_stride` apart.
  std::vector<RowAxis> row_grid = {};
  /// These have the meaning that they have in `simd::Product`.
  Ints strip_offsets = {0};
  Words words = Words::kFloat32;
  /// The panels of B hold numbers of this type, unless they hold pairs.
  simd::FloatType b_type = simd::FloatType::kFloat32;
  /// If B has `b_strips` strips, of which A meets only some, this says which those are.
  int64_t b_strips = 0;
  Ints used_strips = {};
};

/// A block of A's rows stays in the L2 cache while the panels of B stream past it.
int64_t gemm_block_bytes();

/// RowBlocks cuts a product's rows into blocks. A task is one block by one panel of B.
class RowBlocks {
 public:
  static constexpr int64_t kMaxRows = 258;

  /// There are `count` such products. `row_bytes` is how much of the cache a row of A takes.
  RowBlocks(const simd::Kernels& simd, const GemmShape& shape, int64_t row_bytes, int threads,
            int64_t count);

  struct Task {
    int64_t product;
    int64_t row;
    int64_t rows;
    int64_t column;
    /// Holds the offsets of its rows if they lie on a grid, and is null otherwise.
    const int64_t* row_offsets;
    /// Says whether the next task starts over at B's first panel.
    bool wraps;
  };

  double cycles() const { return cycles_; }
  void for_each(Team& team, FunctionRef<void(const Task&)> body) const;

 private:
  /// A table for all rows would stay in the plan, and rival the images themselves in size.
  void find_rows(int64_t row, std::span<int64_t> offsets) const;

  std::vector<RowAxis> grid_;
  int64_t panel_width_;
  int64_t rows_;
  int64_t count_;
  int64_t panels_;
  int64_t blocks_;
  double cycles_;
};

/// A Gemm is a product of a fixed shape, cut into blocks for the caches and into tasks for the
/// threads. A row of the result has the same bits whatever other rows there are.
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
  /// A Chunk is a stretch of the inner dimension: whole strips, or part of one.
  struct Chunk {
    int64_t first_strip;
    int64_t strips;
    int64_t start;
    int64_t depth;
    int64_t b_row;
  };

  /// A product of one row may take several whole panels at once.
  void run_task(const GemmOperands& operands, const RowBlocks::Task& task,
                int64_t panels = 1) const;
  void run_lone_row(Team& team, const GemmOperands& operands) const;

  const simd::Kernels* simd_;
  GemmShape shape_;
  simd::Activation activation_;
  int64_t count_;
  int64_t k_;
  RowBlocks blocks_;
  std::vector<Chunk> chunks_;
};

/// Computes one product on the calling thread, for matrices that are in the cache already.
void multiply_small(const simd::Kernels& simd, const GemmOperands& operands, int64_t m, int64_t n,
                    int64_t k, int64_t a_stride, int64_t c_stride,
                    simd::Activation activation = {});

}  // namespace onward::cpu
