// Rearranging matrices.

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

/// Separating even from odd elements rotates each one's index by a bit, so log2(kLanes) rounds of
/// it swap the row's bits with the column's.
ONWARD_INLINE void transpose_square([[maybe_unused]] Vec (&rows)[kLanes]) {
#if HWY_TARGET == HWY_AVX2
  // Here each of those steps would cross the vector's halves, and take two instructions.
  const auto round = [&](int distance, const auto& lower, const auto& upper) {
    ONWARD_UNROLL for (int i = 0; i < kLanes; ++i) {
      if ((i & distance) != 0) continue;
      const Vec first = rows[i];
      rows[i] = lower(first, rows[i + distance]);
      rows[i + distance] = upper(first, rows[i + distance]);
    }
  };
  ONWARD_UNROLL for (int distance = 2; distance > 0; --distance) {
    round(
        distance, [](Vec a, Vec b) { return hn::InterleaveLower(kTag, a, b); },
        [](Vec a, Vec b) { return hn::InterleaveUpper(kTag, a, b); });
  }
  round(
      4, [](Vec a, Vec b) { return hn::ConcatLowerLower(kTag, b, a); },
      [](Vec a, Vec b) { return hn::ConcatUpperUpper(kTag, b, a); });
#elif HWY_TARGET != HWY_SCALAR
  ONWARD_UNROLL for (int round = 1; round < kLanes; round *= 2) {
    Vec next[kLanes];
    ONWARD_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kTag, rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(kTag, rows[2 * i + 1], rows[2 * i]);
    }
    ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
}

ONWARD_INLINE void transpose_whole_square(const float* source, int64_t source_stride, float* target,
                                          int64_t target_stride) {
  Vec square[kLanes];
  ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i, source += source_stride) square[i] =
      load(source);
  transpose_square(square);
  ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i, target += target_stride)
      store(square[i], target);
}

/// Writes `width` numbers to each row of the target: `rows` from the source, and then zeros.
void transpose_padded(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                      float* target, int64_t target_stride, int64_t width) {
  // Squares within a block share their cache lines, on both sides.
  constexpr int64_t kBlock = 64;
  for (int64_t block = 0; block < rows; block += kBlock) {
    for_each_span(columns, [&](auto span) {
      for (int64_t row = block; row < least(block + kBlock, rows); row += kLanes) {
        if (span.count == kLanes && row + kLanes <= rows) {
          transpose_whole_square(source + row * source_stride + span.start, source_stride,
                                 target + span.start * target_stride + row, target_stride);
          continue;
        }
        Vec square[kLanes];
        ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
          square[i] = row + i < rows ? span.get(source + (row + i) * source_stride) : splat(0);
        }
        transpose_square(square);
        const int64_t lanes = least(width - row, kLanes);
        ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
          if (i >= span.count) break;
          store_first(square[i], target + (span.start + i) * target_stride + row, lanes);
        }
      }
    });
  }
}

/// An image's three planes would fill a fifth of a square.
void interleave_colours(const float* planes, int64_t stride, int64_t pixels, float* target) {
  int64_t i = 0;
  for (; i + kLanes <= pixels; i += kLanes) {
    hn::StoreInterleaved3(load(planes + i), load(planes + stride + i),
                          load(planes + 2 * stride + i), kTag, target + 3 * i);
  }
  transpose_padded(planes + i, stride, 3, pixels - i, target + 3 * i, 3, 3);
}

void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
               float* target, int64_t target_stride) {
  if (rows == 3 && target_stride == 3)
    return interleave_colours(source, source_stride, columns, target);
  transpose_padded(source, source_stride, rows, columns, target, target_stride, rows);
}

void pack_panel(const float* b, int64_t row_stride, int64_t column_stride, int64_t rows,
                int64_t columns, float* panel) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  if (column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row, b += row_stride, panel += width) {
      for_each_span(columns, [&](auto span) { store(span.get(b), panel + span.start); });
    }
  } else if (column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row, b += row_stride, panel += width) {
      const Vec all = splat(hn::GetLane(load_first(b, 1)));
      for_each_span(columns,
                    [&](auto span) { store(span.or_else(all, splat(0)), panel + span.start); });
    }
  } else if (row_stride == 1) {
    transpose_padded(b, column_stride, columns, rows, panel, width, width);
  } else {
    for (int64_t row = 0; row < rows; ++row, b += row_stride, panel += width) {
      store(splat(0), panel + width - kLanes);
      for (int64_t i = 0; i < columns; ++i) {
        __builtin_memcpy(panel + i, b + i * column_stride, sizeof(float));
      }
    }
  }
}

}  // namespace

void add_packing(Kernels& table) {
  table.transpose = transpose;
  table.pack_panel = pack_panel;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
