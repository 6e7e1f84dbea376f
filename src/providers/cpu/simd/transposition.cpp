#include "providers/cpu/simd/transposition.h"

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

/// A Matrices holds the arguments of a transposition.
template <class T>
struct Matrices {
  const T* source;
  int64_t source_stride;
  int64_t rows;
  int64_t columns;
  T* target;
  int64_t target_stride;
};

/// Covers a matrix of at least `kSide` rows and columns with `square(source, target)`. The last
/// squares overlap their neighbours.
template <int64_t kSide, class T, class Square>
ONWARD_INLINE void cover_with_squares(const Matrices<T>& m, const Square& square) {
  // Lines that lie far apart evict each other, so those of the longer stride are finished first.
  const bool goes_along_rows = m.source_stride > m.target_stride;
  const int64_t outer = goes_along_rows ? m.rows : m.columns;
  const int64_t inner = goes_along_rows ? m.columns : m.rows;
  const int64_t source_steps[] = {goes_along_rows ? m.source_stride : 1,
                                  goes_along_rows ? 1 : m.source_stride};
  const int64_t target_steps[] = {goes_along_rows ? 1 : m.target_stride,
                                  goes_along_rows ? m.target_stride : 1};
  constexpr int64_t kBlock = 64;
  for (int64_t block = 0; block < inner; block += kBlock) {
    for (int64_t i = 0; i < outer; i += kSide) {
      const T* source = m.source + least(i, outer - kSide) * source_steps[0];
      T* target = m.target + least(i, outer - kSide) * target_steps[0];
      for (int64_t j = block; j < least(block + kBlock, inner); j += kSide) {
        const int64_t at = least(j, inner - kSide);
        square(source + at * source_steps[1], target + at * target_steps[1]);
      }
    }
  }
}

/// Interleaves `kCount` long rows, or with `kSplits` does the reverse. An image's colours would
/// fill little of a square.
template <int kCount, bool kSplits, class T>
void interleave(const Matrices<T> m) {
  constexpr hn::CappedTag<T, 32 / sizeof(T)> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t length = kSplits ? m.rows : m.columns;
  for (int64_t start = 0; start < length; start += kStep) {
    const int64_t i = least(start, length - kStep);
    hn::Vec<decltype(d)> v[4];
    if constexpr (kSplits) {
      if constexpr (kCount == 2) hn::LoadInterleaved2(d, m.source + 2 * i, v[0], v[1]);
      if constexpr (kCount == 3) hn::LoadInterleaved3(d, m.source + 3 * i, v[0], v[1], v[2]);
      if constexpr (kCount == 4) hn::LoadInterleaved4(d, m.source + 4 * i, v[0], v[1], v[2], v[3]);
      ONWARD_UNROLL for (int k = 0; k < kCount; ++k)
          hn::StoreU(v[k], d, m.target + k * m.target_stride + i);
    } else {
      ONWARD_UNROLL for (int k = 0; k < kCount; ++k) v[k] =
          hn::LoadU(d, m.source + k * m.source_stride + i);
      if constexpr (kCount == 2) hn::StoreInterleaved2(v[0], v[1], d, m.target + 2 * i);
      if constexpr (kCount == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, m.target + 3 * i);
      if constexpr (kCount == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, m.target + 4 * i);
    }
  }
}

/// Returns whether the matrix suited `interleave`, and has been transposed.
template <class T>
bool try_interleaving(const Matrices<T>& m) {
  constexpr decltype(&interleave<2, false, T>) kLoops[2][3] = {
      {interleave<2, false, T>, interleave<3, false, T>, interleave<4, false, T>},
      {interleave<2, true, T>, interleave<3, true, T>, interleave<4, true, T>}};
  const bool splits = m.columns < m.rows;
  const int64_t count = splits ? m.columns : m.rows;
  const bool suits = count >= 2 && count <= 4 &&
                     (splits ? m.source_stride : m.target_stride) == count &&
                     (splits ? m.rows : m.columns) * sizeof(T) >= 32;
  if (suits) kLoops[splits ? 1 : 0][count - 2](m);
  return suits;
}

/// Moves elements in squares that are 16 bytes wide.
template <class T>
void transpose_elements(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                        void* target, int64_t target_stride) {
  const Matrices<T> m = {static_cast<const T*>(source), source_stride, rows, columns,
                         static_cast<T*>(target),       target_stride};
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::Full128<T> d;
  constexpr int64_t kSide = hn::MaxLanes(d);
  if constexpr (sizeof(T) == 1) {
    if (try_interleaving(m)) return;
  }
  if (rows >= kSide && columns >= kSide) {
    return cover_with_squares<kSide>(m, [&](const T* from, T* to) {
      hn::Vec<decltype(d)> v[kSide];
      ONWARD_UNROLL for (int64_t i = 0; i < kSide; ++i, from += source_stride) v[i] =
          hn::LoadU(d, from);
      ONWARD_UNROLL for (int round = 1; round < kSide; round *= 2) {
        hn::Vec<decltype(d)> next[kSide];
        ONWARD_UNROLL for (int64_t i = 0; i < kSide / 2; ++i) {
          next[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
          next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
        }
        ONWARD_UNROLL for (int64_t i = 0; i < kSide; ++i) v[i] = next[i];
      }
      ONWARD_UNROLL for (int64_t i = 0; i < kSide; ++i, to += target_stride)
          hn::StoreU(v[i], d, to);
    });
  }
#endif
  cover_with_squares<1>(m, [](const T* from, T* to) { __builtin_memcpy(to, from, sizeof(T)); });
}

void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
               float* target, int64_t target_stride) {
  if (try_interleaving<float>({source, source_stride, rows, columns, target, target_stride}))
    return;
  // A thin matrix would fill little of a square of whole vectors.
  if (const int64_t side = least(rows, columns); side >= 4 && side <= kLanes / 2)
    return transpose_elements<float>(source, source_stride, rows, columns, target, target_stride);
  transpose_padded(source, source_stride, rows, columns, target, target_stride, rows);
}

void transpose_words(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                     void* target, int64_t target_stride) {
  transpose(static_cast<const float*>(source), source_stride, rows, columns,
            static_cast<float*>(target), target_stride);
}

}  // namespace

void transpose_padded(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                      float* target, int64_t target_stride, int64_t width) {
  // The rows before `row` are done by whole squares.
  int64_t row = 0;
  if (rows >= kLanes && columns >= kLanes) {
    row = width == rows ? rows : rows / kLanes * kLanes;
    cover_with_squares<kLanes, float>({source, source_stride, row, columns, target, target_stride},
                                      [&](const float* from, float* to) {
                                        transpose_whole_square(from, source_stride, to,
                                                               target_stride);
                                      });
  }
  for (; row < rows; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t count = least(columns - column, kLanes);
      Vec square[kLanes];
      ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
        square[i] = row + i < rows ? load_first(source + (row + i) * source_stride + column, count)
                                   : splat(0);
      }
      transpose_square(square);
      ONWARD_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
        if (i >= count) break;
        store_first(square[i], target + (column + i) * target_stride + row,
                    least(width - row, kLanes));
      }
    }
  }
}

void add_transposition(Kernels& table) {
  table.transpose = transpose;
  table.transposers[0] = transpose_elements<uint8_t>;
  table.transposers[1] = transpose_elements<uint16_t>;
  table.transposers[2] = transpose_words;
  table.transposers[3] = transpose_elements<uint64_t>;
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
