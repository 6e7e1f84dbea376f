#include "providers/cpu/compute/linear/gemm.h"

#include <algorithm>
#include <array>

#include "base/system/os.h"
#include "providers/cpu/simd/products.h"

namespace onward::cpu {
namespace {

/// The inner dimension is cut so that a chunk of a panel, and the next one, stay in the L2 cache.
/// Where it is cut decides the rounding, so this depends on nothing but the shape.
constexpr int64_t kMaxChunkDepth = 1024;
/// A thread that has this many rows can hide reading all of B behind its arithmetic.
constexpr int64_t kOwnRows = 48;
/// With fewer tasks, a thread that is held up cannot be helped.
constexpr int64_t kTasksPerThread = 3;

/// Panels are packed this many rows at a time, so that the source is read nearly in order.
constexpr int64_t kPackedRows = 64;
static_assert(kPackedRows >= simd::kMaxPanelWidth);

/// Does the work of `pack_rows` for the panel that starts at `column`.
void pack_part(const simd::Kernels& simd, const MatrixView& part, Words words, int64_t row,
               int64_t depth, int64_t column, float* packed) {
  const int64_t columns = std::min(simd.panel_width, part.columns - column);
  const int64_t width = round_up(columns, simd.lanes);
  float* target = packed + column * words_in(depth, words) + words_in(row, words) * width;
  std::array<float, kPackedRows * simd::kMaxPanelWidth> wide;
  simd.pack_panel(part.data + column * part.column_stride, part.row_stride, part.column_stride,
                  part.rows, columns, words == Words::kFloat32 ? target : wide.data());
  if (words == Words::kBf16Pairs) simd.bf16.pair_rows(wide.data(), part.rows / 2, width, target);
}

const simd::FloatProducts& products_for(const simd::Kernels& simd, const GemmShape& shape) {
  if (shape.words == Words::kBf16Pairs) return simd.bf16;
  if (shape.b_type == simd::FloatType::kFloat32) return simd.floats;
  return shape.b_type == simd::FloatType::kFloat16 ? simd.by_float16 : simd.by_bfloat16;
}

}  // namespace

int64_t gemm_block_bytes() {
  static const int64_t bytes =
      std::clamp<int64_t>(os::l2_cache_bytes(), 256 << 10, 1 << 20) / 8 * 5;
  return bytes;
}

void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed) {
  pack_rows(simd, matrix, 0, matrix.rows, packed, Words::kFloat32);
}

void pack_rows(const simd::Kernels& simd, const MatrixView& part, int64_t row, int64_t depth,
               float* packed, Words words) {
  for (int64_t column = 0; column < part.columns; column += simd.panel_width)
    pack_part(simd, part, words, row, depth, column, packed);
}

void make_words(const simd::Kernels& simd, Words words, const float* x, int64_t count, float* y) {
  if (words == Words::kBf16Pairs) return simd.bf16.narrow(x, count / 2, y);
  std::copy_n(x, count, y);
}

void pack(const simd::Kernels& simd, const MatrixView& matrix, float* packed, Team& team,
          Words words) {
  const int64_t step = simd.panel_width;
  team.for_ranges(ceil_div(matrix.columns, step), static_cast<double>(matrix.rows * step) / 2,
                  [&](int64_t begin, int64_t end) {
                    for (int64_t row = 0; row < matrix.rows; row += kPackedRows) {
                      MatrixView part = matrix.at(matrix.data + row * matrix.row_stride);
                      part.rows = std::min(kPackedRows, matrix.rows - row);
                      for (int64_t panel = begin; panel < end; ++panel) {
                        pack_part(simd, part, words, row, matrix.rows, panel * step, packed);
                      }
                    }
                  });
}

RowBlocks::RowBlocks(const simd::Kernels& simd, const GemmShape& shape, int64_t row_bytes,
                     int threads, int64_t count)
    : grid_(shape.row_grid),
      panel_width_(simd.panel_width),
      rows_(shape.m),
      count_(count),
      panels_(ceil_div(shape.n, panel_width_)) {
  // A few rows wait for B as long as four would compute.
  cycles_ =
      static_cast<double>(count * std::max<int64_t>(rows_, 4) * round_up(shape.n, simd.lanes)) *
      static_cast<double>(shape.depth * std::ssize(shape.strip_offsets) + 8) /
      static_cast<double>(2 * simd.lanes);
  threads = Team::threads_for(cycles_, threads);
  const int64_t fitting_rows = gemm_block_bytes() / std::max<int64_t>(row_bytes, 1);
  blocks_ = ceil_div(rows_, std::clamp(fitting_rows, 2 * simd.tile_rows, kMaxRows));
  if (threads == 1) return;
  const int64_t wanted = ceil_div(kTasksPerThread * threads, count * panels_);
  blocks_ = std::max(blocks_, std::min(wanted, ceil_div(rows_, 2 * simd.tile_rows)));
  // Threads that keep to their own rows from node to node pass nothing from cache to cache.
  if (count == 1 && rows_ >= kOwnRows * threads) blocks_ = round_up(blocks_, threads);
  // A last round of tasks that leaves most threads idle is cut finer.
  const auto is_uneven = [&](int64_t tasks) { return 8 * round_up(tasks, threads) > 9 * tasks; };
  while (is_uneven(count * blocks_ * panels_) && rows_ / (blocks_ + 1) >= 2 * simd.tile_rows)
    ++blocks_;
}

void RowBlocks::find_rows(int64_t row, std::span<int64_t> offsets) const {
  const RowAxis last = grid_.back();
  while (!offsets.empty()) {
    int64_t start = 0;
    int64_t rest = row;
    for (auto axis = grid_.rbegin(); axis != grid_.rend(); rest /= axis->count, ++axis)
      start += rest % axis->count * axis->stride;
    const int64_t run = std::min<int64_t>(last.count - row % last.count, std::ssize(offsets));
    for (int64_t i = 0; i < run; ++i, start += last.stride) offsets[i] = start;
    offsets = offsets.subspan(run);
    row += run;
  }
}

void RowBlocks::for_each(Team& team, FunctionRef<void(const Task&)> body) const {
  team.for_each(count_ * blocks_ * panels_, cycles_, [&](int64_t i, int) {
    const int64_t block = i / panels_ % blocks_;
    const int64_t panel = i % panels_;
    const int64_t row = rows_ * block / blocks_;
    const int64_t rows = rows_ * (block + 1) / blocks_ - row;
    std::array<int64_t, kMaxRows> offsets;
    if (!grid_.empty()) find_rows(row, std::span(offsets).first(rows));
    body({i / panels_ / blocks_, row, rows, panel * panel_width_,
          grid_.empty() ? nullptr : offsets.data(), panel + 1 == panels_ && block + 1 < blocks_});
  });
}

Gemm::Gemm(const simd::Kernels& simd, GemmShape shape, simd::Activation activation, int threads,
           int64_t count)
    : simd_(&simd),
      shape_(std::move(shape)),
      activation_(activation),
      count_(count),
      k_(shape_.depth * std::max<int64_t>(shape_.b_strips, std::ssize(shape_.strip_offsets))),
      // Neighbouring patches overlap, so a row takes about one strip of fresh cache.
      blocks_(simd, shape_, 4 * std::min(shape_.depth, kMaxChunkDepth), threads, count) {
  const int64_t strips = std::ssize(shape_.strip_offsets);
  const int64_t depth = shape_.depth;
  const auto place = [&](int64_t strip) {
    return shape_.b_strips > 0 ? shape_.used_strips[strip] : strip;
  };
  if (depth > kMaxChunkDepth) {
    const int64_t length = ceil_div(depth, ceil_div(depth, kMaxChunkDepth));
    for (int64_t strip = 0; strip < strips; ++strip) {
      for (int64_t start = 0; start < depth; start += length) {
        chunks_.push_back(
            {strip, 1, start, std::min(length, depth - start), place(strip) * depth + start});
      }
    }
  } else {
    const int64_t most = kMaxChunkDepth / std::max<int64_t>(depth, 1);
    const int64_t each = ceil_div(strips, ceil_div(strips, most));
    for (int64_t strip = 0; strip < strips; ++strip) {
      if (strip == 0 || chunks_.back().strips == each || place(strip) != place(strip - 1) + 1)
        chunks_.push_back({strip, 0, 0, depth, place(strip) * depth});
      ++chunks_.back().strips;
    }
  }
}

void Gemm::run(Team& team, FunctionRef<GemmOperands(int64_t)> operands) const {
  if (count_ == 1 && shape_.m == 1 && shape_.strip_offsets.size() == 1)
    return run_lone_row(team, operands(0));
  blocks_.for_each(team,
                   [&](const RowBlocks::Task& task) { run_task(operands(task.product), task); });
}

void Gemm::run_lone_row(Team& team, const GemmOperands& operands) const {
  const int64_t width = simd_->panel_width;
  const int64_t panels = shape_.n / width;
  const int threads = Team::threads_for(blocks_.cycles(), team.size());
  const int64_t groups = std::min(round_up(ceil_div(panels, simd::kRowPanels), threads), panels);
  team.for_each(groups + (shape_.n % width != 0 ? 1 : 0), blocks_.cycles(), [&](int64_t i, int) {
    const int64_t first = i < groups ? panels * i / groups : panels;
    const int64_t count = i < groups ? panels * (i + 1) / groups - first : 1;
    run_task(operands, {0, 0, 1, first * width, nullptr, false}, count);
  });
}

void Gemm::run_task(const GemmOperands& operands, const RowBlocks::Task& task,
                    int64_t panels) const {
  const int64_t row = task.row;
  const int64_t column = task.column;
  const int64_t c_offset = row * shape_.c_stride + column;
  const bool has_table = task.row_offsets != nullptr;

  simd::Panel p{};
  p.c_is_far = 4 * count_ * shape_.m * shape_.n > gemm_block_bytes();
  p.a_stride = shape_.a_stride;
  p.row_offsets = task.row_offsets;
  p.c = operands.c + c_offset;
  p.c_stride = shape_.c_stride;
  p.rows = task.rows;
  p.columns = std::min(simd_->panel_width, shape_.n - column);
  p.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
  p.addend = operands.addend != nullptr ? operands.addend + c_offset : nullptr;

  const simd::FloatProducts& products = products_for(*simd_, shape_);
  const int64_t size = bytes_in(shape_.b_type);
  const auto* b_start = reinterpret_cast<const std::byte*>(operands.packed_b);
  const auto rows_of = [&](int64_t panel_column, int64_t first) {
    return b_start + size * (panel_column * k_ + packed_size(*simd_, first, p.columns));
  };
  for (const Chunk& chunk : chunks_) {
    const int64_t bytes = size * packed_size(*simd_, chunk.strips * chunk.depth, p.columns);
    p.a = operands.a + (has_table ? 0 : row * shape_.a_stride) + chunk.start;
    p.b = rows_of(column, chunk.b_row);
    p.strip_offsets = &shape_.strip_offsets[chunk.first_strip];
    p.strips = chunk.strips;
    p.depth = chunk.depth;
    const bool is_last = &chunk == &chunks_.back();
    if (is_last) p.activation = activation_;
    // Chunks are used in the order in which they lie, and the next block starts over.
    const int64_t next_column = task.wraps ? 0 : column + round_up(p.columns, simd_->lanes);
    p.upcoming =
        is_last ? rows_of(next_column, chunks_[0].b_row) : rows_of(column, (&chunk)[1].b_row);
    p.upcoming_bytes = bytes;
    if (shape_.m == 1 && p.strips == 1 && p.columns == simd_->panel_width) {
      products.multiply_row(p, panels, p.columns * k_);
    } else {
      products.multiply_panel(p);
    }
    p.bias = nullptr;
    p.addend = p.c;
  }
}

void multiply_small(const simd::Kernels& simd, const GemmOperands& operands, int64_t m, int64_t n,
                    int64_t k, int64_t a_stride, int64_t c_stride, simd::Activation activation) {
  constexpr int64_t kOneSegment = 0;
  simd::Panel p{};
  p.a = operands.a;
  p.a_stride = a_stride;
  p.strip_offsets = &kOneSegment;
  p.strips = 1;
  p.depth = k;
  p.c_stride = c_stride;
  p.rows = m;
  p.activation = activation;
  for (int64_t column = 0, panels = 1; column < n; column += panels * simd.panel_width) {
    p.b = operands.packed_b + column * k;
    p.c = operands.c + column;
    p.columns = std::min(simd.panel_width, n - column);
    p.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
    p.addend = operands.addend != nullptr ? operands.addend + column : nullptr;
    const bool is_lone_row = m == 1 && p.columns == simd.panel_width;
    if (is_lone_row) panels = std::min((n - column) / simd.panel_width, simd::kRowPanels);
    is_lone_row ? simd.floats.multiply_row(p, panels, p.columns * k)
                : simd.floats.multiply_panel(p);
  }
}

}  // namespace onward::cpu
