#include "providers/cpu/compute/quantized/integer_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace onward::cpu {
namespace {

/// XOR with this moves a code by 128 if need be, to make it signed or unsigned.
uint8_t flip_of(DType dtype, bool to_signed) {
  return is_signed_integer(dtype) != to_signed ? 128 : 0;
}

int32_t wrapped(int64_t x) { return static_cast<int32_t>(x); }

template <class Code>
void copy_rows(const uint8_t* source, uint8_t flip, int64_t rows, int64_t length,
               int64_t padded_length, Code* target) {
  if (length == padded_length) length = padded_length *= std::exchange(rows, 1);
  if (sizeof(Code) == 1 && length == 3) {  // An image's colours move as a word, while there is one.
    for (; rows > 1; --rows, source += 3, target += 4) {
      uint32_t word;
      std::memcpy(&word, source, 4);
      word = (word ^ flip * 0x010101U) & 0xFFFFFF;
      std::memcpy(target, &word, 4);
    }
  }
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
      flip_(flip_of(dtype, simd.has_signed_rows)) {}

uint8_t* CodeRows::lay_out(const uint8_t* codes, int64_t rows, uint8_t* target) const {
  if (word_codes_ == 4) {
    copy_rows(codes, flip_, rows, length_, 4 * words_, target);
  } else {
    copy_rows(codes, flip_, rows, length_, 2 * words_, reinterpret_cast<uint16_t*>(target));
  }
  return target + rows * words_ * 4;
}

CodeMatrices::CodeMatrices(const simd::Kernels& simd, DType dtype, int64_t count, int64_t strips,
                           int64_t depth, int64_t columns)
    : dtype(dtype), count(count), strips(strips), depth(depth), columns(columns), simd_(&simd) {}

CodeMatrices CodeMatrices::of_filters(const simd::Kernels& simd, DType dtype, const Shape& shape,
                                      int64_t groups) {
  return {simd, dtype, groups, product(shape, 2), shape[1], shape[0] / groups};
}

int64_t CodeMatrices::matrix_size() const {
  return element_count(
      Shape{strips * ceil_div(depth, simd_->word_codes) + 1, round_up(columns, simd_->lanes)});
}

void CodeMatrices::pack_panel(const uint8_t* codes, int32_t* packed, int64_t first_column) const {
  const int64_t words = ceil_div(depth, simd_->word_codes);
  const int64_t width = std::min(simd_->panel_width, columns - first_column);
  const int64_t row_size = round_up(width, simd_->lanes);
  int32_t* panel = packed + first_column * strips * words;
  int32_t* sums = packed + strips * words * round_up(columns, simd_->lanes) + first_column;
  std::fill_n(sums, row_size, 0);
  for (int64_t strip = 0; depth > 0 && strip < strips; ++strip) {
    simd_->pack_codes(codes + strip * depth * columns + first_column, columns, depth, width,
                      is_signed_integer(dtype), panel + strip * words * row_size, sums);
  }
}

void CodeMatrices::pack(const uint8_t* codes, int32_t* packed, Team& team) const {
  const int64_t panels = ceil_div(columns, simd_->panel_width);
  const int64_t size = matrix_size();
  team.for_ranges(count * panels, 8 * static_cast<double>(strips * depth),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) {
                      const int64_t matrix = i / panels;
                      pack_panel(codes + matrix * strips * depth * columns, packed + matrix * size,
                                 i % panels * simd_->panel_width);
                    }
                  });
}

void CodeMatrices::pack_filters(const uint8_t* codes, int32_t* packed, Team& team) const {
  const int64_t rows = strips * depth;
  std::vector<uint8_t> matrices(count * rows * columns);
  team.for_ranges(count * depth, static_cast<double>(strips * columns),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) {
                      const int64_t start = i / depth * rows * columns;
                      const uint8_t* from = codes + start + i % depth * strips;
                      uint8_t* to = matrices.data() + start + i % depth * columns;
                      for (int64_t tap = 0; tap < strips; ++tap, to += depth * columns) {
                        for (int64_t j = 0; j < columns; ++j) to[j] = from[j * rows + tap];
                      }
                    }
                  });
  pack(matrices.data(), packed, team);
}

/// Corrections are what one task adds to A @ B.
struct IntegerGemm::Corrections {
  std::array<int32_t, simd::kMaxPanelWidth> starts = {};
  std::array<int32_t, simd::kMaxPanelWidth> b_zeros = {};
  std::array<int32_t, RowBlocks::kMaxRows> a_zeros;
  std::array<int32_t, RowBlocks::kMaxRows> row_sums;
};

IntegerGemm::IntegerGemm(const simd::Kernels& simd, GemmShape shape, DType a_dtype,
                         const CodeMatrices& b, IntegerPostOps post_ops, int threads, int64_t count)
    : simd_(&simd),
      shape_(std::move(shape)),
      post_ops_(post_ops),
      a_dtype_(a_dtype),
      b_flip_(flip_of(b.dtype, false)),
      codes_(b.strips * b.depth),
      words_(shape_.depth * std::ssize(shape_.strip_offsets)),
      blocks_(simd, shape_, 4 * shape_.depth, threads, count) {}

void IntegerGemm::run(Team& team, FunctionRef<IntegerOperands(int64_t)> operands) const {
  blocks_.for_each(team,
                   [&](const RowBlocks::Task& task) { run_task(operands(task.product), task); });
}

/// The zero points come out by (A - a) @ (B - b) = A @ B - a * (the column's sum) - b * (the row's
/// sum - a * its length).
void IntegerGemm::remove_zero_points(const IntegerOperands& operands, int64_t row, int64_t column,
                                     Corrections& corrections, simd::IntegerPanel& p) const {
  const int32_t* column_sums =
      operands.packed_b + words_ * round_up(shape_.n, simd_->lanes) + column;
  const auto a_zero = [&](int64_t i) -> int64_t {
    return (operands.a_zero[row + i] ^ flip_of(a_dtype_, false)) -
           (simd_->has_signed_rows ? 128 : 0);
  };
  const auto shared_zero = static_cast<uint32_t>(operands.a_zero.step == 0 ? a_zero(0) : 0);
  const int64_t columns = p.columns;
  std::array<uint8_t, simd::kMaxPanelWidth> b_zeros;
  operands.b_zero.from(column).copy(columns, b_zeros.data());
  operands.offsets.from(column).copy(columns, corrections.starts.data());
  int32_t any_b_zero = 0;
  for (int64_t i = 0, flip = b_flip_; i < columns; ++i) {
    corrections.starts[i] = wrapped(corrections.starts[i] - shared_zero * column_sums[i]);
    any_b_zero |= corrections.b_zeros[i] = static_cast<int32_t>(b_zeros[i] ^ flip) - 128;
  }
  p.starts = corrections.starts.data();
  if (operands.a_zero.step != 0) {
    for (int64_t i = 0; i < p.rows; ++i) corrections.a_zeros[i] = wrapped(-a_zero(i));
    p.terms[0] = {corrections.a_zeros.data(), column_sums};
  }
  if (any_b_zero != 0) {
    auto& sums = corrections.row_sums;
    simd_->sum_code_rows(p, sums.data());
    for (int64_t i = 0; i < p.rows; ++i) sums[i] = wrapped(a_zero(i) * codes_ - sums[i]);
    p.terms[1] = {sums.data(), corrections.b_zeros.data()};
  }
}

void IntegerGemm::run_task(const IntegerOperands& operands, const RowBlocks::Task& task) const {
  const int64_t row = task.row;
  const int64_t column = task.column;
  const int64_t c_offset = row * shape_.c_stride + column;
  const bool has_table = task.row_offsets != nullptr;

  simd::IntegerPanel p{};
  p.a = operands.a + (has_table ? 0 : 4 * row * shape_.a_stride);
  p.a_stride = shape_.a_stride;
  p.row_offsets = task.row_offsets;
  p.strip_offsets = shape_.strip_offsets.data();
  p.strips = std::ssize(shape_.strip_offsets);
  p.depth = shape_.depth;
  p.b = operands.packed_b + column * words_;
  p.c = static_cast<std::byte*>(operands.c) + c_offset * post_ops_.result_bytes();
  p.c_stride = shape_.c_stride;
  p.rows = task.rows;
  p.columns = std::min(simd_->panel_width, shape_.n - column);
  if (operands.addend != nullptr) {
    p.addend = static_cast<const std::byte*>(operands.addend) + c_offset * post_ops_.addend_bytes();
  }
  p.activation = post_ops_.activation;
  p.requantization = post_ops_.requantization;
  // Panels are used in the order in which they lie, and the next block starts over.
  const int64_t panel_words = words_ * round_up(p.columns, simd_->lanes);
  p.upcoming = task.wraps ? operands.packed_b : operands.packed_b + column * words_ + panel_words;
  p.upcoming_bytes = 4 * panel_words;

  Corrections corrections;
  remove_zero_points(operands, row, column, corrections, p);
  std::array<float, simd::kMaxPanelWidth> scales = {};
  std::array<float, simd::kMaxPanelWidth> bias = {};
  if (operands.scales.data != nullptr) {
    operands.scales.from(column).copy(p.columns, scales.data());
    if (operands.bias != nullptr) std::copy_n(operands.bias + column, p.columns, bias.begin());
    p.scales = scales.data();
    p.bias = bias.data();
  }
  simd_->multiply_integer_panel(p);
}

}  // namespace onward::cpu
