#include "providers/cpu/compute/gemm.h"

#include <algorithm>

namespace onward::cpu {
namespace {

/// The inner dimension is cut so that a chunk of a panel, and the next one, stay in the L2 cache.
/// Where it is cut decides the rounding, so this depends on nothing but the shape.
constexpr int64_t kMaxChunkDepth = 1024;
/// A block of A's rows stays in the L2 cache while the panels of B stream past it.
constexpr int64_t kBlockBytes = int64_t{640} << 10;
constexpr int64_t kMaxBlockRows = 258;
/// With fewer, a thread that is held up cannot be helped.
constexpr int64_t kTasksPerThread = 3;

void pack_one(const simd::Kernels& simd, const MatrixView& matrix, float* packed, int64_t panel) {
  const int64_t first = panel * simd.panel_width;
  simd.pack_panel(matrix.data + first * matrix.column_stride, matrix.row_stride,
                  matrix.column_stride, matrix.rows,
                  std::min(simd.panel_width, matrix.columns - first), packed + first * matrix.rows);
}

}  // namespace

void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed) {
  for (int64_t panel = 0; panel < ceil_div(matrix.columns, simd.panel_width); ++panel) {
    pack_one(simd, matrix, packed, panel);
  }
}

void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed, Team& team) {
  team.for_ranges(ceil_div(matrix.columns, simd.panel_width),
                  static_cast<double>(matrix.rows * simd.panel_width) / 2,
                  [&](int64_t begin, int64_t end) {
                    for (; begin < end; ++begin) pack_one(simd, matrix, packed, begin);
                  });
}

Gemm::Gemm(const simd::Kernels& simd, GemmShape shape, simd::Activation activation, int threads,
           int64_t count)
    : simd_(&simd),
      shape_(std::move(shape)),
      activation_(activation),
      count_(count),
      k_(shape_.depth * std::ssize(shape_.segment_offsets)),
      panels_(ceil_div(shape_.n, simd.panel_width)) {
  const int64_t segments = std::ssize(shape_.segment_offsets);
  const int64_t depth = shape_.depth;
  if (depth > kMaxChunkDepth) {
    const int64_t length = ceil_div(depth, ceil_div(depth, kMaxChunkDepth));
    for (int64_t segment = 0; segment < segments; ++segment) {
      for (int64_t start = 0; start < depth; start += length) {
        chunks_.push_back({segment, 1, start, std::min(length, depth - start)});
      }
    }
  } else {
    const int64_t most = kMaxChunkDepth / std::max<int64_t>(depth, 1);
    const int64_t each = ceil_div(segments, ceil_div(segments, most));
    for (int64_t segment = 0; segment < segments; segment += each) {
      chunks_.push_back({segment, std::min(each, segments - segment), 0, depth});
    }
  }

  const double cycles = static_cast<double>(count * shape_.m * round_up(shape_.n, simd.lanes)) *
                        static_cast<double>(k_ + 8) / static_cast<double>(2 * simd.lanes);
  is_shared_ = threads > 1 && Team::is_worth_sharing(cycles);
  // Neighbouring patches overlap, so a row takes about one segment of fresh cache.
  const int64_t row_bytes = 4 * std::clamp<int64_t>(depth, 1, kMaxChunkDepth);
  blocks_ = ceil_div(shape_.m, std::min(kBlockBytes / row_bytes, kMaxBlockRows));
  if (is_shared_) {
    const int64_t wanted = ceil_div(kTasksPerThread * threads, count * panels_);
    blocks_ = std::max(blocks_, std::min(wanted, ceil_div(shape_.m, 2 * simd.tile_rows)));
  }
  block_rows_ = round_up(ceil_div(shape_.m, blocks_), simd.tile_rows);
  blocks_ = ceil_div(shape_.m, block_rows_);
}

void Gemm::run(Team& team, FunctionRef<GemmOperands(int64_t)> operands) const {
  const auto task = [&](int64_t i, int) {
    run_task(operands(i / (panels_ * blocks_)), i / panels_ % blocks_, i % panels_);
  };
  const int64_t tasks = count_ * blocks_ * panels_;
  if (is_shared_) return team.for_each(tasks, task);
  for (int64_t i = 0; i < tasks; ++i) task(i, 0);
}

void Gemm::run_task(const GemmOperands& operands, int64_t block, int64_t panel) const {
  const int64_t row = block * block_rows_;
  const int64_t column = panel * simd_->panel_width;
  const int64_t c_offset = row * shape_.c_stride + column;
  const bool has_table = !shape_.row_offsets.empty();

  simd::Panel p{};
  p.a_stride = shape_.a_stride;
  p.row_offsets = has_table ? &shape_.row_offsets[row] : nullptr;
  p.b = operands.packed_b + column * k_;
  p.c = operands.c + c_offset;
  p.c_stride = shape_.c_stride;
  p.rows = std::min(block_rows_, shape_.m - row);
  p.columns = std::min(simd_->panel_width, shape_.n - column);
  p.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
  p.addend = operands.addend != nullptr ? operands.addend + c_offset : nullptr;

  const float* b_end = operands.packed_b + packed_size(*simd_, k_, shape_.n);
  for (const Chunk& chunk : chunks_) {
    const int64_t floats = packed_size(*simd_, chunk.segments * chunk.depth, p.columns);
    p.a = operands.a + (has_table ? 0 : row * shape_.a_stride) + chunk.start;
    p.segment_offsets = &shape_.segment_offsets[chunk.first_segment];
    p.segments = chunk.segments;
    p.depth = chunk.depth;
    if (&chunk == &chunks_.back()) p.activation = activation_;
    // Chunks are used in the order in which they lie, and the next block starts over.
    const bool wraps = p.b + floats == b_end && block + 1 < blocks_;
    p.upcoming = wraps ? operands.packed_b : p.b + floats;
    p.upcoming_bytes = 4 * floats;
    simd_->multiply_panel(p);
    p.b += floats;
    p.bias = nullptr;
    p.addend = p.c;
  }
}

void multiply_small(const simd::Kernels& simd, const GemmOperands& operands, int64_t m, int64_t n,
                    int64_t k, int64_t a_stride, int64_t c_stride) {
  constexpr int64_t kOneSegment = 0;
  simd::Panel p{};
  p.a = operands.a;
  p.a_stride = a_stride;
  p.segment_offsets = &kOneSegment;
  p.segments = 1;
  p.depth = k;
  p.c_stride = c_stride;
  p.rows = m;
  for (int64_t column = 0; column < n; column += simd.panel_width) {
    p.b = operands.packed_b + column * k;
    p.c = operands.c + column;
    p.columns = std::min(simd.panel_width, n - column);
    p.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
    p.addend = operands.addend != nullptr ? operands.addend + column : nullptr;
    simd.multiply_panel(p);
  }
}

}  // namespace onward::cpu
