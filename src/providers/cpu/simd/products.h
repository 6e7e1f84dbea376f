// What the matrix-product kernels are given.
#pragma once

#include "providers/cpu/simd/kernels.h"

namespace onward::cpu::simd {

constexpr int64_t kMaxPanelWidth = 64;
/// With one row, all the time goes into reading B. The hardware fetches this many panels at once
/// half as fast again as one, and prefetch instructions only hold it up.
constexpr int64_t kRowPanels = 4;

/// A Product is A @ B, for one panel of B. Both are made of 32-bit words: a float32, two bfloat16
/// or a few codes that follow each other along the inner dimension.
///
/// A row of A is `strips` strips of `depth` words. Strip s of row r starts at word
/// `row_offsets[r] + strip_offsets[s]`, which describes a convolution's patches without copying
/// them. Null `row_offsets` means `r * a_stride`.
struct Product {
  const void* a;
  int64_t a_stride;
  const int64_t* row_offsets;
  const int64_t* strip_offsets;
  int64_t strips;
  int64_t depth;
  /// B has `strips * depth` rows, each of `columns` rounded up to whole vectors.
  const void* b;
  int64_t rows;
  int64_t columns;  ///< There are at most `Kernels::panel_width`.
  /// This memory is brought into the cache meanwhile.
  const void* upcoming;
  int64_t upcoming_bytes;
};

/// A Panel computes C = activation(A @ B + bias + addend).
struct Panel : Product {
  float* c;
  int64_t c_stride;
  const float* bias;
  const float* addend;  ///< It is laid out like C, and may be C.
  Activation activation;
  /// Says whether C and the addend are unlikely to be in the cache.
  bool c_is_far;
};

/// A DoubleProduct computes C = A @ B in float64, from dense matrices whose rows are the given
/// strides apart.
struct DoubleProduct {
  const double* a;
  const double* b;
  double* c;
  int64_t rows;
  int64_t depth;  ///< This is also the stride of A, and is at least 1.
  int64_t columns;
  int64_t stride;  ///< This is the stride of B and of C.
};

/// A Remainder holds what was taken out of one vector of a panel's columns; see PairedKernels.
struct Remainder {
  int64_t count;
  /// Each vector of `weights` is multiplied by the word at its offset in a row of A.
  const int32_t* offsets;
  const int32_t* weights;
};

/// An OuterProduct gives rows[i] * columns[j] for each element of a block. Null `rows` stands for
/// zeros.
struct OuterProduct {
  const int32_t* rows;
  const int32_t* columns;
};

/// A Requantization holds what a quantized model does after a product. Each part may be absent.
struct Requantization {
  /// Rounds to what these codes can hold, before the addend is added.
  ByteCoding rounding;
  /// The addend is in codes.
  ByteCoding addend;
  /// So is the result.
  ByteCoding result;
};

/// The sums are A @ B + starts + terms, and wrap. C is those in int32, or, if there are scales,
/// activation(sums * scales + bias + addend).
struct IntegerPanel : Product {
  void* c;
  int64_t c_stride;
  // In these four, the columns are rounded up to whole vectors.
  const int32_t* starts;
  OuterProduct terms[2];
  const float* scales;
  const float* bias;  ///< It must not be null if there are scales.

  const void* addend;
  Activation activation;
  Requantization requantization;
  /// The paired kernels have one for each vector of columns.
  const Remainder* remainders;
  /// Unless it is null, this has a factor for each column, which applies between an activation that
  /// is no clamp and the result's codes.
  const float* factors;
};

}  // namespace onward::cpu::simd
