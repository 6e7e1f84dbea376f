#include "providers/cpu/compute/quantized/integer_gemm.h"
#include "base/error.h"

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

CodeRows::CodeRows(const simd::IntegerKernels& kernels, DType dtype, int64_t length)
    : length_(length),
      word_codes_(kernels.word_codes),
      words_(ceil_div(length, word_codes_)),
      flip_(flip_of(dtype, kernels.has_signed_rows)) {}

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
  const int64_t rest = pairing.span == 0 ? 0 : vectors() + pairing.remainders * (1 + simd_->lanes);
  return element_count(Shape{words() + 1, vectors(), simd_->lanes}) + round_up(rest, simd_->lanes);
}

void CodeMatrices::pack_panel(const uint8_t* codes, int64_t first_column, int32_t* panel,
                              int32_t* sums) const {
  const int64_t width = std::min(simd_->panel_width, columns - first_column);
  const int64_t row_size = round_up(width, simd_->lanes);
  std::fill_n(sums, row_size, 0);
  for (int64_t strip = 0; depth > 0 && strip < strips; ++strip) {
    kernels().pack(codes + strip * depth * columns + first_column, columns, depth, width,
                   is_signed_integer(dtype), panel + strip * words() / strips * row_size, sums);
  }
}

void CodeMatrices::pack(const uint8_t* codes, int32_t* packed, Team& team) const {
  const int64_t panels = ceil_div(columns, simd_->panel_width);
  const int64_t size = matrix_size();
  team.for_ranges(count * panels, 8 * static_cast<double>(strips * depth),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i) {
                      const int64_t column = i % panels * simd_->panel_width;
                      int32_t* matrix = packed + i / panels * size;
                      pack_panel(codes + i / panels * strips * depth * columns, column,
                                 matrix + column * words(),
                                 matrix + words() * vectors() * simd_->lanes + column);
                    }
                  });
  for (int64_t i = 0; pairing.span != 0 && i < count; ++i) take_remainders(packed + i * size);
}

Pairing CodeMatrices::best_pairing(const uint8_t* codes, Team& team) const {
  if (simd_->paired_codes.split == nullptr || count * strips * depth * columns == 0) return {};
  CodeMatrices trial = *this;
  trial.pairing = {1};
  const int64_t words = trial.words();
  const int64_t panels = ceil_div(columns, simd_->panel_width);
  std::vector<std::array<int64_t, 2>> taken(count * panels);
  team.for_ranges(count * panels, 8 * static_cast<double>(strips * depth),
                  [&](int64_t i, int64_t end) {
                    std::vector<int32_t> panel((words + 1) * simd_->panel_width);
                    std::vector<int32_t> rest(words * (1 + simd_->lanes));
                    for (; i < end; ++i) {
                      const int64_t column = i % panels * simd_->panel_width;
                      const int64_t row_size =
                          round_up(std::min(simd_->panel_width, columns - column), simd_->lanes);
                      trial.pack_panel(codes + i / panels * strips * depth * columns, column,
                                       panel.data(), &panel[words * row_size]);
                      for (int64_t j = 0; j < row_size; j += simd_->lanes) {
                        for (const int64_t span : {1, 2})
                          taken[i][span - 1] += simd_->paired_codes.split(
                              &panel[j], row_size, words, span, rest.data(), &rest[words]);
                      }
                    }
                  });
  // These are the times of a word, measured on a Zen 3. A remainder takes a little more than a span
  // of 1.
  constexpr std::array kCosts = {1.3, 1.0, 0.8};
  constexpr double kRemainderCost = 1.1;
  Pairing best;
  double least = kCosts[0];
  Ints totals(count);
  for (int64_t span = 1; span <= (words / strips % 2 == 0 ? 2 : 1); ++span) {
    for (int64_t i = 0; i < count * panels; ++i) totals[i / panels] += taken[i][span - 1];
    const int64_t most = std::ranges::max(totals);
    const double cost = kCosts[span] + kRemainderCost * static_cast<double>(most) /
                                           static_cast<double>(words * vectors());
    if (cost < least) best = {span, most}, least = cost;
  }
  return best;
}

void CodeMatrices::take_remainders(int32_t* packed) const {
  const int64_t lanes = simd_->lanes;
  int32_t* ends = packed + (words() + 1) * vectors() * lanes;
  int32_t* positions = ends + vectors();
  int32_t* weights = positions + pairing.remainders;
  for (int64_t column = 0, taken = 0; column < columns; column += lanes) {
    const int64_t first = column / simd_->panel_width * simd_->panel_width;
    const int64_t row_size = round_up(std::min(simd_->panel_width, columns - first), lanes);
    for (int64_t span = 1; span <= pairing.span; ++span)
      taken += simd_->paired_codes.split(packed + first * words() + column - first, row_size,
                                         words(), span, positions + taken, weights + taken * lanes);
    *ends++ = static_cast<int32_t>(taken);
  }
}

simd::Remainder CodeMatrices::remainder(const int32_t* packed, int64_t vector) const {
  const int32_t* ends = packed + (words() + 1) * vectors() * simd_->lanes;
  const int32_t* positions = ends + vectors();
  const int64_t first = vector > 0 ? ends[vector - 1] : 0;
  return {ends[vector] - first, positions + first,
          positions + pairing.remainders + first * simd_->lanes};
}

std::vector<uint8_t> CodeMatrices::matrices_of_filters(const uint8_t* codes, Team& team) const {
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
  return matrices;
}

PanelEnding::PanelEnding(const IntegerOperands& operands, const IntegerPostOps& post_ops,
                         int64_t offset, int64_t column, simd::IntegerPanel& p) {
  p.c = static_cast<std::byte*>(operands.c) + offset * post_ops.result_bytes();
  if (operands.addend != nullptr)
    p.addend = static_cast<const std::byte*>(operands.addend) + offset * post_ops.addend_bytes();
  p.activation = post_ops.activation;
  p.requantization = post_ops.requantization;
  if (operands.scales.data == nullptr) return;
  operands.scales.from(column).copy(p.columns, scales_.data());
  if (operands.bias != nullptr) std::copy_n(operands.bias + column, p.columns, bias_.begin());
  p.scales = scales_.data();
  p.bias = bias_.data();
  if (operands.factors != nullptr) p.factors = operands.factors + column;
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
      b_(b),
      words_(shape_.depth * std::ssize(shape_.strip_offsets)),
      blocks_(simd, shape_, 4 * shape_.depth, threads, count) {
  require(b.pairing.span == 0 || shape_.strip_offsets.back() <= INT32_MAX - shape_.depth,
          "a window of this convolution spans over 8 GiB of its image");
}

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
           (b_.kernels().has_signed_rows ? 128 : 0);
  };
  const auto shared_zero = static_cast<uint32_t>(operands.a_zero.step == 0 ? a_zero(0) : 0);
  const int64_t columns = p.columns;
  std::array<uint8_t, simd::kMaxPanelWidth> b_zeros;
  operands.b_zero.from(column).copy(columns, b_zeros.data());
  operands.offsets.from(column).copy(columns, corrections.starts.data());
  int32_t any_b_zero = 0;
  for (int64_t i = 0, flip = flip_of(b_.dtype, false); i < columns; ++i) {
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
    b_.kernels().sum_rows(p, sums.data());
    for (int64_t i = 0; i < p.rows; ++i)
      sums[i] = wrapped(a_zero(i) * b_.strips * b_.depth - sums[i]);
    p.terms[1] = {sums.data(), corrections.b_zeros.data()};
  }
}

/// Fills in the remainders of a panel. Where a row of A has several strips, their `offsets` are not
/// their positions.
const simd::Remainder* IntegerGemm::find_remainders(const int32_t* packed, int64_t column,
                                                    int64_t columns,
                                                    std::span<simd::Remainder> remainders,
                                                    std::vector<int32_t>& offsets) const {
  remainders = remainders.first(ceil_div(columns, simd_->lanes));
  for (size_t v = 0; v < remainders.size(); ++v)
    remainders[v] = b_.remainder(packed, column / simd_->lanes + static_cast<int64_t>(v));
  if (shape_.strip_offsets.size() == 1) return remainders.data();
  const int32_t* first = remainders.front().offsets;
  offsets.assign(first, remainders.back().offsets + remainders.back().count);
  for (int32_t& each : offsets)
    each = static_cast<int32_t>(shape_.strip_offsets[each / shape_.depth] + each % shape_.depth);
  for (simd::Remainder& each : remainders) each.offsets = offsets.data() + (each.offsets - first);
  return remainders.data();
}

void IntegerGemm::run_task(const IntegerOperands& operands, const RowBlocks::Task& task) const {
  const int64_t row = task.row;
  const int64_t column = task.column;
  const bool has_table = task.row_offsets != nullptr;

  simd::IntegerPanel p{};
  p.a = operands.a + (has_table ? 0 : 4 * row * shape_.a_stride);
  p.a_stride = shape_.a_stride;
  p.row_offsets = task.row_offsets;
  p.strip_offsets = shape_.strip_offsets.data();
  p.strips = std::ssize(shape_.strip_offsets);
  p.depth = shape_.depth;
  p.b = operands.packed_b + column * words_;
  p.c_stride = shape_.c_stride;
  p.rows = task.rows;
  p.columns = std::min(simd_->panel_width, shape_.n - column);
  // Panels are used in the order in which they lie, and the next block starts over.
  const int64_t panel_words = words_ * round_up(p.columns, simd_->lanes);
  p.upcoming = task.wraps ? operands.packed_b : operands.packed_b + column * words_ + panel_words;
  p.upcoming_bytes = 4 * panel_words;

  Corrections corrections;
  remove_zero_points(operands, row, column, corrections, p);
  const PanelEnding ending(operands, post_ops_, row * shape_.c_stride + column, column, p);
  std::array<simd::Remainder, 4> remainders;
  std::vector<int32_t> offsets;
  if (b_.pairing.span != 0)
    p.remainders = find_remainders(operands.packed_b, column, p.columns, remainders, offsets);
  b_.kernels().multiply_panel(p);
}

}  // namespace onward::cpu
