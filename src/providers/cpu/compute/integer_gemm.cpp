#include "providers/cpu/compute/integer_gemm.h"

#include <algorithm>
#include <array>
#include <utility>

namespace onward::cpu {
namespace {

/// A block of A's rows stays in the L2 cache while the panels of B stream past it.
constexpr int64_t kBlockBytes = int64_t{512} << 10;
constexpr int64_t kMaxBlockRows = 258;
/// With fewer, a thread that is held up cannot be helped.
constexpr int64_t kTasksPerThread = 3;

/// XOR with this makes a code unsigned, by adding 128 to a signed one.
uint8_t flip_of(DType dtype) { return is_signed_integer(dtype) ? 128 : 0; }

int32_t wrapped(int64_t x) { return static_cast<int32_t>(x); }

template <class Code>
void copy_rows(const uint8_t* source, uint8_t flip, int64_t rows, int64_t length,
               int64_t padded_length, Code* target) {
  if (length == padded_length) length = padded_length *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row, source += length, target += padded_length) {
    for (int64_t i = 0; i < length; ++i) target[i] = source[i] ^ flip;
    for (int64_t i = length; i < padded_length; ++i) target[i] = 0;
  }
}

}  // namespace

CodeRows::CodeRows(const simd::Kernels& simd, DType dtype, int64_t length)
    : length_(length),
      word_codes_(simd.word_codes),
      words_(ceil_div(length, word_codes_)),
      flip_(flip_of(dtype)) {}

uint8_t* CodeRows::lay_out(const uint8_t* codes, int64_t rows, uint8_t* target) const {
  if (word_codes_ == 4) {
    copy_rows(codes, flip_, rows, length_, 4 * words_, target);
  } else {
    copy_rows(codes, flip_, rows, length_, 2 * words_, reinterpret_cast<uint16_t*>(target));
  }
  return target + rows * words_ * 4;
}

CodeMatrices::CodeMatrices(const simd::Kernels& simd, DType dtype, int64_t count, int64_t segments,
                           int64_t depth, int64_t columns)
    : dtype(dtype),
      count(count),
      segments(segments),
      depth(depth),
      columns(columns),
      simd_(&simd) {}

CodeMatrices CodeMatrices::of_filters(const simd::Kernels& simd, DType dtype, const Shape& shape,
                                      int64_t groups) {
  return {simd, dtype, groups, product(shape, 2), shape[1], shape[0] / groups};
}

int64_t CodeMatrices::matrix_size() const {
  return element_count(
      Shape{segments * ceil_div(depth, simd_->word_codes) + 1, round_up(columns, simd_->lanes)});
}

void CodeMatrices::pack_panel(const uint8_t* codes, int32_t* packed, int64_t first_column) const {
  const int64_t words = ceil_div(depth, simd_->word_codes);
  const int64_t width = std::min(simd_->panel_width, columns - first_column);
  const int64_t row_size = round_up(width, simd_->lanes);
  int32_t* panel = packed + first_column * segments * words;
  int32_t* sums = packed + segments * words * round_up(columns, simd_->lanes) + first_column;
  std::fill_n(sums, row_size, 0);
  for (int64_t segment = 0; depth > 0 && segment < segments; ++segment) {
    simd_->pack_codes(codes + segment * depth * columns + first_column, columns, depth, width,
                      is_signed_integer(dtype), panel + segment * words * row_size, sums);
  }
}

void CodeMatrices::pack(const uint8_t* codes, int32_t* packed, Team& team) const {
  const int64_t panels = ceil_div(columns, simd_->panel_width);
  const int64_t size = matrix_size();
  team.for_ranges(count * panels, 8 * static_cast<double>(segments * depth),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) {
                      const int64_t matrix = i / panels;
                      pack_panel(codes + matrix * segments * depth * columns,
                                 packed + matrix * size, i % panels * simd_->panel_width);
                    }
                  });
}

void CodeMatrices::pack_filters(const uint8_t* codes, int32_t* packed, Team& team) const {
  const int64_t rows = segments * depth;
  std::vector<uint8_t> matrices(count * rows * columns);
  team.for_ranges(count * depth, static_cast<double>(segments * columns),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) {
                      const int64_t start = i / depth * rows * columns;
                      const uint8_t* from = codes + start + i % depth * segments;
                      uint8_t* to = matrices.data() + start + i % depth * columns;
                      for (int64_t tap = 0; tap < segments; ++tap, to += depth * columns) {
                        for (int64_t j = 0; j < columns; ++j) to[j] = from[j * rows + tap];
                      }
                    }
                  });
  pack(matrices.data(), packed, team);
}

/// What one task adds to A @ B.
struct IntegerGemm::Corrections {
  std::array<int32_t, simd::kMaxPanelWidth> starts = {};
  std::array<int32_t, simd::kMaxPanelWidth> b_zeros = {};
  std::array<int32_t, kMaxBlockRows> a_zeros;
  std::array<int32_t, kMaxBlockRows> row_sums;
};

IntegerGemm::IntegerGemm(const simd::Kernels& simd, GemmShape shape, DType a_dtype,
                         const CodeMatrices& b, simd::Activation activation, int threads,
                         int64_t count)
    : simd_(&simd),
      shape_(std::move(shape)),
      activation_(activation),
      a_flip_(flip_of(a_dtype)),
      b_flip_(flip_of(b.dtype)),
      count_(count),
      codes_(b.segments * b.depth),
      words_(shape_.depth * std::ssize(shape_.segment_offsets)),
      panels_(ceil_div(shape_.n, simd.panel_width)) {
  const double cycles = static_cast<double>(count * shape_.m * round_up(shape_.n, simd.lanes)) *
                        static_cast<double>(words_ + 8) / static_cast<double>(2 * simd.lanes);
  is_shared_ = threads > 1 && Team::is_worth_sharing(cycles);
  const int64_t fitting_rows = kBlockBytes / (4 * std::max<int64_t>(shape_.depth, 1));
  blocks_ = ceil_div(shape_.m, std::clamp(fitting_rows, 2 * simd.tile_rows, kMaxBlockRows));
  if (is_shared_) {
    const int64_t wanted = ceil_div(kTasksPerThread * threads, count * panels_);
    blocks_ = std::max(blocks_, std::min(wanted, ceil_div(shape_.m, 2 * simd.tile_rows)));
  }
  block_rows_ = std::min(round_up(ceil_div(shape_.m, blocks_), simd.tile_rows), kMaxBlockRows);
  blocks_ = ceil_div(shape_.m, block_rows_);
}

void IntegerGemm::run(Team& team, FunctionRef<IntegerOperands(int64_t)> operands) const {
  const auto task = [&](int64_t i, int) {
    run_task(operands(i / (panels_ * blocks_)), i / panels_ % blocks_, i % panels_);
  };
  const int64_t tasks = count_ * blocks_ * panels_;
  if (is_shared_) return team.for_each(tasks, task);
  for (int64_t i = 0; i < tasks; ++i) task(i, 0);
}

/// (A - a) @ (B - b) = A @ B - a * (the column's sum) - b * (the row's sum - a * its length)
void IntegerGemm::remove_zero_points(const IntegerOperands& operands, int64_t row, int64_t column,
                                     Corrections& corrections, simd::IntegerPanel& p) const {
  const int32_t* column_sums =
      operands.packed_b + words_ * round_up(shape_.n, simd_->lanes) + column;
  const auto a_zero = [&](int64_t i) { return int64_t{operands.a_zero[row + i] ^ a_flip_}; };
  const int64_t shared_zero = operands.a_zero.step == 0 ? a_zero(0) : 0;
  bool has_b_zero = false;
  for (int64_t i = 0; i < p.columns; ++i) {
    corrections.starts[i] = wrapped(operands.offsets[column + i] - shared_zero * column_sums[i]);
    corrections.b_zeros[i] = (operands.b_zero[column + i] ^ b_flip_) - 128;
    has_b_zero |= corrections.b_zeros[i] != 0;
  }
  p.starts = corrections.starts.data();
  if (operands.a_zero.step != 0) {
    for (int64_t i = 0; i < p.rows; ++i) corrections.a_zeros[i] = wrapped(-a_zero(i));
    p.terms[0] = {corrections.a_zeros.data(), column_sums};
  }
  if (has_b_zero) {
    auto& sums = corrections.row_sums;
    simd_->sum_code_rows(p, sums.data());
    for (int64_t i = 0; i < p.rows; ++i) sums[i] = wrapped(a_zero(i) * codes_ - sums[i]);
    p.terms[1] = {sums.data(), corrections.b_zeros.data()};
  }
}

void IntegerGemm::run_task(const IntegerOperands& operands, int64_t block, int64_t panel) const {
  const int64_t row = block * block_rows_;
  const int64_t column = panel * simd_->panel_width;
  const int64_t c_offset = row * shape_.c_stride + column;
  const bool has_table = !shape_.row_offsets.empty();

  simd::IntegerPanel p{};
  p.a = operands.a + (has_table ? 0 : 4 * row * shape_.a_stride);
  p.a_stride = shape_.a_stride;
  p.row_offsets = has_table ? &shape_.row_offsets[row] : nullptr;
  p.segment_offsets = shape_.segment_offsets.data();
  p.segments = std::ssize(shape_.segment_offsets);
  p.depth = shape_.depth;
  p.b = operands.packed_b + column * words_;
  p.c = static_cast<int32_t*>(operands.c) + c_offset;
  p.c_stride = shape_.c_stride;
  p.rows = std::min(block_rows_, shape_.m - row);
  p.columns = std::min(simd_->panel_width, shape_.n - column);
  p.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
  p.addend = operands.addend != nullptr ? operands.addend + c_offset : nullptr;
  p.activation = activation_;
  // Panels are used in the order in which they lie, and the next block starts over.
  const int64_t panel_words = words_ * round_up(p.columns, simd_->lanes);
  const bool wraps = panel + 1 == panels_ && block + 1 < blocks_;
  p.upcoming = wraps ? operands.packed_b : p.b + panel_words;
  p.upcoming_bytes = 4 * panel_words;

  Corrections corrections;
  remove_zero_points(operands, row, column, corrections, p);
  std::array<float, simd::kMaxPanelWidth> scales = {};
  if (operands.scales.data != nullptr) {
    for (int64_t i = 0; i < p.columns; ++i) scales[i] = operands.scales[column + i];
    p.scales = scales.data();
  }
  simd_->multiply_integer_panel(p);
}

}  // namespace onward::cpu
