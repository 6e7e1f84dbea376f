// What the kernels for block-quantized weights are given.
#pragma once

#include "providers/cpu/simd/products.h"

namespace onward::cpu::simd {

/// A BlockFormat says how a panel of such weights lies. It has `Kernels::panel_width` columns,
/// however many are used, and is one stream of 32-bit words. Each block has a row of scales,
/// perhaps a row of zero points, and then rows of codes, in which a word holds neighbours of one
/// column from the low bits up.
struct BlockFormat {
  int bits;
  int64_t block_size;
  /// Without them, zero is the middle code.
  bool has_zeros;
  /// Says whether the scales and zero points are bfloat16, as they are where that loses nothing.
  /// Two vectors of columns then share their words, the first in the low halves.
  bool is_narrow;
};

/// A CodedSpan is some numbers of a row of A, rounded to 8 bits, in the order in which a column's
/// codes come apart.
struct CodedSpan {
  static constexpr int64_t kLength = 32;

  float words[kLength / 4];  ///< Each word has four signed bytes.
  float scale;
  /// This is what a zero point adds to the product: the format's own zero point, or else one of 1.
  float offset;
};

/// The sums of this many rows stay in the L1 cache.
constexpr int64_t kMaxBlockRows = 96;

/// Returns how many blocks `multiply_rows` turns into floats at a time. Each takes two more rows of
/// a panel than it has weights in a column.
static constexpr int64_t expanded_blocks(int64_t block_size) {
  return (256 + block_size - 1) / block_size;
}

/// Of the fields of a Product, it reads `a`, `b`, `rows` and `columns`.
struct BlockPanel : Panel {
  BlockFormat format;
  int64_t blocks;
  /// With one row of coded spans, this many whole panels may go at once, `panel_step` panels apart.
  int64_t panels = 1;
  int64_t panel_step = 0;
  /// Says whether the addend is a factor instead.
  bool multiplies = false;
};

}  // namespace onward::cpu::simd
