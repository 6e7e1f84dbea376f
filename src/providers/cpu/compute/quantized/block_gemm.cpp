#include "providers/cpu/compute/quantized/block_gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "providers/cpu/compute/elementwise/wide_loops.h"

namespace onward::cpu {
namespace {

using simd::CodedSpan;

/// Up to here, taking the codes apart for each row costs less than storing them as floats.
constexpr int64_t kMaxRowByRow = 3;
/// A task multiplies about this many weights by a row, so that taking it costs little beside.
constexpr int64_t kTaskProducts = int64_t{1} << 16;
constexpr int64_t kBlockTasksPerThread = 4;
/// A shorter stream ends before the hardware has begun to fetch ahead.
constexpr int64_t kLeastStreamWords = int64_t{1} << 14;

uint32_t word_at(const std::byte* words, int64_t i) {
  uint32_t word = 0;
  std::memcpy(&word, words + 4 * i, sizeof word);
  return word;
}

bool fit_bfloat16(const std::byte* floats, int64_t count) {
  uint32_t all = 0;
  for (int64_t i = 0; i < count; ++i) all |= word_at(floats, i);
  return (all & 0xFFFF) == 0;
}

/// Returns the bits of a block's zero point, as a float32.
uint32_t zero_point(const BlockMatrix& m, int64_t blocks, int64_t column, int64_t block) {
  if (!m.has_packed_zeros) return word_at(m.zeros, column * blocks + block);
  const int64_t position = block * m.bits;
  const auto byte = static_cast<int>(m.zeros[column * ceil_div(blocks * m.bits, 8) + position / 8]);
  return std::bit_cast<uint32_t>(static_cast<float>(byte >> position % 8 & ((1 << m.bits) - 1)));
}

/// Returns which word of a row of scales has that of a panel's column, and how far down it is
/// shifted.
std::pair<int64_t, int> place_of_scale(const BlockLayout& layout, int64_t column) {
  const int64_t lanes = layout.simd->lanes;
  if (!layout.format.is_narrow) return {column, 0};
  return {column / lanes / 2 * lanes + column % lanes, column / lanes % 2 == 0 ? 16 : 0};
}

}  // namespace

simd::BlockFormat BlockMatrix::format() const {
  const int64_t count = columns * ceil_div(depth, block_size);
  const bool has_float_zeros = zeros != nullptr && !has_packed_zeros;
  return {bits, block_size, zeros != nullptr,
          fit_bfloat16(scales, count) && (!has_float_zeros || fit_bfloat16(zeros, count))};
}

BlockLayout::BlockLayout(const simd::Kernels& simd, const simd::BlockFormat& format, int64_t depth,
                         int64_t columns)
    : simd(&simd),
      format(format),
      depth(depth),
      columns(columns),
      panels(ceil_div(columns, simd.panel_width)),
      blocks(ceil_div(depth, format.block_size)),
      scale_words(simd.panel_width / (format.is_narrow ? 2 : 1)),
      block_words((format.has_zeros ? 2 : 1) * scale_words +
                  format.block_size * format.bits / 32 * simd.panel_width) {}

void BlockLayout::pack(const BlockMatrix& matrix, int32_t* packed, Team& team) const {
  const int64_t width = simd->panel_width;
  const int64_t code_rows = format.block_size * format.bits / 32;
  const auto pack_column = [&](int64_t column, uint32_t* target) {
    const int64_t own = column % width;
    const auto [position, shift] = place_of_scale(*this, own);
    for (int64_t block = 0; block < blocks; ++block, target += block_words) {
      const int64_t source = column * blocks + block;
      target[position] |= word_at(matrix.scales, source) >> shift;
      if (format.has_zeros)
        target[scale_words + position] |= zero_point(matrix, blocks, column, block) >> shift;
      uint32_t* codes = target + block_words - code_rows * width + own;
      for (int64_t i = 0; i < code_rows; ++i)
        codes[i * width] = word_at(matrix.codes, source * code_rows + i);
    }
  };
  team.for_ranges(panels, 2 * static_cast<double>(panel_words()), [&](int64_t panel, int64_t end) {
    for (; panel < end; ++panel) {
      auto* target = reinterpret_cast<uint32_t*>(packed) + panel * panel_words();
      std::fill_n(target, panel_words(), 0);
      for (int64_t i = panel * width; i < std::min(columns, (panel + 1) * width); ++i)
        pack_column(i, target);
    }
  });
}

void BlockLayout::read_column(const int32_t* packed, int64_t column, float* target) const {
  const int64_t width = simd->panel_width;
  const int64_t per_word = 32 / format.bits;
  const auto [position, shift] = place_of_scale(*this, column % width);
  const auto* block = reinterpret_cast<const uint32_t*>(packed) + column / width * panel_words();
  for (int64_t start = 0; start < depth; start += format.block_size, block += block_words) {
    const auto scale = std::bit_cast<float>(block[position] << shift &
                                            (format.is_narrow ? 0xFFFF0000 : UINT32_MAX));
    const uint32_t* codes = block + scale_words + column % width;
    for (int64_t i = 0, end = std::min(format.block_size, depth - start); i < end; codes += width) {
      uint32_t word = *codes;
      for (const int64_t last = std::min(i + per_word, end); i < last; ++i, word >>= format.bits) {
        const int code = static_cast<int>(word & ((1 << format.bits) - 1));
        target[start + i] = static_cast<float>(code - (1 << (format.bits - 1))) * scale;
      }
    }
  }
}

void BlockLayout::read_codes(const int32_t* packed, int64_t column, std::byte* target) const {
  const int64_t width = simd->panel_width;
  const int64_t code_rows = format.block_size * format.bits / 32;
  const int32_t* block = packed + column / width * panel_words() + column % width;
  for (int64_t k = 0; k < blocks; ++k, block += block_words) {
    for (int64_t i = code_rows; i > 0; --i, target += sizeof(int32_t))
      std::memcpy(target, block + block_words - i * width, sizeof(int32_t));
  }
}

void BlockLayout::read_panel(const int32_t* packed, int64_t panel, float* target) const {
  const int64_t width = simd->panel_width;
  const int bits = format.bits;
  const auto* block = reinterpret_cast<const uint32_t*>(packed) + panel * panel_words();
  std::array<std::pair<int64_t, int>, simd::kMaxPanelWidth> places;
  for (int64_t j = 0; j < width; ++j) places[j] = place_of_scale(*this, j);
  for (int64_t start = 0; start < depth; start += format.block_size, block += block_words) {
    const auto number = [&](int64_t first, int64_t j) {
      return std::bit_cast<float>(block[first + places[j].first] << places[j].second &
                                  (format.is_narrow ? 0xFFFF0000 : UINT32_MAX));
    };
    std::array<float, simd::kMaxPanelWidth> scales;
    std::array<float, simd::kMaxPanelWidth> zeros;
    for (int64_t j = 0; j < width; ++j) {
      scales[j] = number(0, j);
      zeros[j] = format.has_zeros ? number(scale_words, j) : static_cast<float>(1 << (bits - 1));
    }
    run_wide<sizeof(float)>(*simd, [=, codes = block + (format.has_zeros ? 2 : 1) * scale_words,
                                    rows = std::min(format.block_size, depth - start)] {
      for (int64_t i = 0; i < rows; ++i) {
        const uint32_t* __restrict words = codes + i * bits / 32 * width;
        float* __restrict row = target + (start + i) * width;
        const auto shift = static_cast<int>(i * bits % 32);
        for (int64_t j = 0; j < width; ++j) {
          const auto code = static_cast<int32_t>(words[j] >> shift & ((1U << bits) - 1));
          row[j] = (static_cast<float>(code) - zeros[j]) * scales[j];
        }
      }
    });
  }
}

BlockGemm::BlockGemm(const BlockLayout& layout, int64_t rows, bool rounds_a,
                     simd::Activation activation, int threads)
    : layout_(layout),
      rows_(rows),
      activation_(activation),
      threads_(threads),
      method_(rounds_a && layout.format.block_size >= CodedSpan::kLength ? Method::kCodedSpans
              : rows <= kMaxRowByRow                                     ? Method::kRowByRow
                                                                         : Method::kExpanded) {
  const int64_t width = layout.simd->panel_width;
  const int64_t depth = layout.blocks * layout.format.block_size;
  if (method_ == Method::kCodedSpans) {
    row_bytes_ = depth / CodedSpan::kLength * int64_t{sizeof(CodedSpan)};
  } else {
    row_bytes_ = (depth + layout.blocks) * int64_t{sizeof(float)};
  }
  if (const int64_t size = layout.format.block_size; method_ == Method::kExpanded)
    thread_floats_ = simd::expanded_blocks(size) * (size + 2) * width;
  row_blocks_ = ceil_div(rows, simd::kMaxBlockRows);
  // A row takes about a cycle for each vector of codes, and the first waits for memory too.
  cycles_ = static_cast<double>((rows + 1) * depth) * static_cast<double>(layout.panels * width) /
            static_cast<double>(4 * layout.simd->lanes);
  threads = Team::threads_for(cycles_, threads);
  if (rows == 1 && method_ == Method::kCodedSpans) {
    const int64_t most = std::min(layout.panels / 4, layout.words() / kLeastStreamWords) / threads;
    streams_ = std::clamp<int64_t>(most, 1, simd::kRowPanels);
  }
  task_panels_ = ceil_div(kTaskProducts, ceil_div(rows, row_blocks_) * depth * width * streams_);
  // A large team needs smaller tasks than that, to have several for each thread.
  task_panels_ = std::clamp<int64_t>(
      row_blocks_ * layout.panels / streams_ / (kBlockTasksPerThread * threads), 1, task_panels_);
}

size_t BlockGemm::scratch_bytes() const {
  return threads_ * thread_floats_ * sizeof(float) + rows_ * row_bytes_;
}

/// Prepares rows `begin` to `end`, which lie in that block of rows.
void BlockGemm::prepare_rows(const float* a, int64_t block, int64_t begin, int64_t end,
                             std::byte* prepared) const {
  const simd::BlockKernels& kernels = layout_.simd->blocks;
  const int64_t depth = layout_.blocks * layout_.format.block_size;
  const int64_t first = first_row(block);
  std::vector<float> padded(depth != layout_.depth ? depth : 0);
  for (int64_t row = begin; row < end; ++row) {
    const float* x = a + row * layout_.depth;
    if (!padded.empty()) x = std::copy_n(x, layout_.depth, padded.data()) - layout_.depth;
    if (method_ != Method::kCodedSpans) {
      kernels.prepare_row(layout_.format, x, layout_.blocks,
                          reinterpret_cast<float*>(prepared + row * row_bytes_));
    } else {
      kernels.code_spans(layout_.format, x, depth / CodedSpan::kLength,
                         reinterpret_cast<CodedSpan*>(prepared + first * row_bytes_) + row - first,
                         first_row(block + 1) - first);
    }
  }
}

void BlockGemm::run(Team& team, const GemmOperands& operands, std::byte* scratch,
                    const float* gate) const {
  auto* buffers = reinterpret_cast<float*>(scratch);
  auto* prepared = reinterpret_cast<std::byte*>(buffers + threads_ * thread_floats_);
  team.for_ranges(rows_, static_cast<double>(layout_.depth), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin * row_blocks_ / rows_; first_row(block) < end; ++block) {
      prepare_rows(operands.a, block, std::max(begin, first_row(block)),
                   std::min(end, first_row(block + 1)), prepared);
    }
  });

  const int64_t width = layout_.simd->panel_width;
  // The whole panels are dealt out in runs, one for each stream. Any that are left go one by one.
  const int64_t run = layout_.columns / width / streams_;
  const int64_t turns = layout_.panels - run * (streams_ - 1);
  const int64_t groups = ceil_div(turns, task_panels_);
  team.for_each(
      row_blocks_ * groups, gate != nullptr ? 2 * cycles_ : cycles_, [&](int64_t task, int member) {
        const int64_t row = first_row(task / groups);
        simd::BlockPanel p{};
        p.format = layout_.format;
        p.blocks = layout_.blocks;
        p.rows = first_row(task / groups + 1) - row;
        p.a = prepared + row * row_bytes_;
        p.c_stride = layout_.columns;
        const int64_t first = task % groups * task_panels_;
        p.panel_step = run;
        for (int64_t turn = first; turn < std::min(first + task_panels_, turns); ++turn) {
          const int64_t panel = turn < run ? turn : turn + run * (streams_ - 1);
          p.panels = turn < run ? streams_ : 1;
          const int64_t column = panel * width;
          p.b = operands.packed_b + panel * layout_.panel_words();
          p.columns = std::min(width, layout_.columns - column);
          p.c = operands.c + row * p.c_stride + column;
          p.activation = activation_;
          p.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
          p.addend = operands.addend != nullptr ? operands.addend + (p.c - operands.c) : nullptr;
          if (gate != nullptr) {
            simd::BlockPanel gating = p;
            gating.b = gate + panel * layout_.panel_words();
            gating.bias = nullptr;
            gating.multiplies = false;
            multiply(gating, buffers + member * thread_floats_);
            p.activation = {};
            p.addend = p.c;
            p.multiplies = true;
          }
          multiply(p, buffers + member * thread_floats_);
        }
      });
}

void BlockGemm::multiply(simd::BlockPanel p, float* buffer) const {
  const simd::BlockKernels& kernels = layout_.simd->blocks;
  if (method_ == Method::kCodedSpans) return kernels.multiply_spans(p);
  if (method_ == Method::kExpanded) return kernels.multiply_rows(p, buffer);
  for (int64_t rows = std::exchange(p.rows, 1); rows > 0; --rows) {
    kernels.multiply_row(p);
    p.a = static_cast<const std::byte*>(p.a) + row_bytes_;
    p.c += p.c_stride;
    if (p.addend != nullptr) p.addend += p.c_stride;
  }
}

}  // namespace onward::cpu
