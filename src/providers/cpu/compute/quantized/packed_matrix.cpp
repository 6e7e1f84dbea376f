#include "providers/cpu/compute/quantized/packed_matrix.h"

#include <bit>

#include "base/numbers/convert.h"
#include "providers/cpu/compute/elementwise/conversion.h"

namespace onward::cpu {
namespace {

/// About this many weights are read before their pages are released.
constexpr int64_t kWeightsAtOnce = int64_t{1} << 21;

DType dtype_of_floats(simd::FloatType type) {
  return type == simd::FloatType::kFloat32   ? DType::kFloat32
         : type == simd::FloatType::kFloat16 ? DType::kFloat16
                                             : DType::kBFloat16;
}

/// Returns the offset, in bytes, of the panel of floats that starts at this column.
int64_t float_panel_offset(const PackedMatrix& m, int64_t column) {
  return column * words_in(m.depth, m.words) * bytes_in(m.type);
}

void pack_float_panel(const PackedMatrix& m, const ops::StoredMatrix& stored, int64_t row,
                      int64_t count, void* target) {
  std::vector<float> rows(count * m.depth);
  stored.read_floats(row, row + count, rows.data());
  const MatrixView view = {rows.data(), m.depth, count, 1, m.depth};
  Team alone(1);
  if (m.type == simd::FloatType::kFloat32)
    return pack(*m.simd, view, static_cast<float*>(target), alone, m.words);
  std::vector<float> panel(packed_size(*m.simd, m.depth, count));
  pack(*m.simd, view, panel.data());
  if (m.type == simd::FloatType::kFloat16)
    return convert(*m.simd, DType::kFloat32, panel.data(), DType::kFloat16, target,
                   std::ssize(panel));
  // These numbers were bfloat16 before, so none needs rounding.
  std::ranges::transform(panel, static_cast<uint16_t*>(target), [](float x) {
    return static_cast<uint16_t>(std::bit_cast<uint32_t>(x) >> 16);
  });
}

void pack_block_panel(const BlockLayout& whole, const ops::StoredMatrix& stored, int64_t row,
                      int64_t count, int32_t* target) {
  const ops::BlockRows rows = stored.read_blocks(row, row + count);
  const auto bytes = [](const auto& vector) {
    return reinterpret_cast<const std::byte*>(vector.data());
  };
  Team alone(1);
  BlockLayout(*whole.simd, whole.format, whole.depth, count)
      .pack({whole.depth, count, whole.format.bits, whole.format.block_size, bytes(rows.codes),
             bytes(rows.scales), bytes(rows.zeros), false},
            target, alone);
}

}  // namespace

int64_t PackedMatrix::size() const {
  if (blocks) return blocks->words();
  return ceil_div(packed_size(*simd, words_in(depth, words), columns) * bytes_in(type), 4);
}

void PackedMatrix::pack(const ops::StoredMatrix& stored, int64_t first, float* packed, Team& team,
                        FunctionRef<void(size_t)> report) const {
  const int64_t width = simd->panel_width;
  const int64_t step = width * round_up(ceil_div(kWeightsAtOnce, width * depth), team.size());
  for (int64_t start = 0; start < columns; start += step) {
    const int64_t end = std::min(start + step, columns);
    team.for_each(ceil_div(end - start, width), [&](int64_t i, int) {
      const int64_t column = start + i * width;
      const int64_t count = std::min(width, end - column);
      if (blocks) {
        pack_block_panel(
            *blocks, stored, first + column, count,
            reinterpret_cast<int32_t*>(packed) + column / width * blocks->panel_words());
      } else {
        pack_float_panel(*this, stored, first + column, count,
                         reinterpret_cast<std::byte*>(packed) + float_panel_offset(*this, column));
      }
    });
    report(stored.release(first + start, first + end));
  }
}

void PackedMatrix::read_column(const float* packed, int64_t column, float* target) const {
  if (blocks) return blocks->read_column(reinterpret_cast<const int32_t*>(packed), column, target);
  const int64_t own = column % simd->panel_width;
  const int64_t width = round_up(std::min(simd->panel_width, columns - column + own), simd->lanes);
  const auto* panel =
      reinterpret_cast<const std::byte*>(packed) + float_panel_offset(*this, column - own);
  const auto gather = [&]<class T>(T* numbers) {
    for (int64_t k = 0; k < depth; ++k)
      numbers[k] = reinterpret_cast<const T*>(panel)[k * width + own];
  };
  if (type == simd::FloatType::kFloat32) return gather(target);
  std::vector<uint16_t> narrow(depth);
  gather(narrow.data());
  convert(dtype_of_floats(type), narrow.data(), DType::kFloat32, target, depth);
}

MatrixView PackedMatrix::read_panel(const float* packed, int64_t column, float* buffer) const {
  const int64_t count = std::min(simd->panel_width, columns - column);
  if (blocks) {
    blocks->read_panel(reinterpret_cast<const int32_t*>(packed), column / simd->panel_width,
                       buffer);
    return {buffer, depth, count, simd->panel_width, 1};
  }
  const int64_t width = round_up(count, simd->lanes);
  if (type == simd::FloatType::kFloat32) return {packed + column * depth, depth, count, width, 1};
  convert(*simd, dtype_of_floats(type),
          reinterpret_cast<const std::byte*>(packed) + float_panel_offset(*this, column),
          DType::kFloat32, buffer, depth * width);
  return {buffer, depth, count, width, 1};
}

size_t PackedMatrix::scratch_bytes(int64_t rows, int threads) const {
  if (!blocks) return 0;
  return std::max(BlockGemm(*blocks, rows, false, {}, threads).scratch_bytes(),
                  BlockGemm(*blocks, rows, true, {}, threads).scratch_bytes());
}

void PackedMatrix::multiply(Team& team, const GemmOperands& operands, int64_t rows, bool rounds_a,
                            std::byte* scratch) const {
  if (blocks)
    return BlockGemm(*blocks, rows, rounds_a, {}, team.size()).run(team, operands, scratch);
  const GemmShape shape = {.m = rows,
                           .n = columns,
                           .depth = depth,
                           .a_stride = depth,
                           .c_stride = columns,
                           .b_type = type};
  Gemm(*simd, shape, {}, team.size()).run(team, operands);
}

}  // namespace onward::cpu
