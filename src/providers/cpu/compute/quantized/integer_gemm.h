// Exact matrix products of 8-bit codes. Sums wrap at 32 bits.
//
// The tile multiplies one kind of codes of A by signed codes of B. The other kinds are moved by
// 128 as they are laid out, and so are their zero points, which leaves every difference as it was.
#pragma once

#include <algorithm>
#include <array>

#include "base/numbers/dtype.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/simd/products.h"

namespace onward::cpu {

/// A Pairing says how constant weights use `simd::PairedKernels`. With a span of 0 they do not.
struct Pairing {
  int64_t span = 0;
  /// Each matrix has room for this many vectors of remainders.
  int64_t remainders = 0;

  const simd::IntegerKernels& kernels(const simd::Kernels& simd) const {
    return span == 0 ? simd.codes : simd.paired_codes.by_span[span - 1];
  }
};

/// CodeRows lays out the rows of A, each filled up with zeros to a whole number of words.
class CodeRows {
 public:
  CodeRows(const simd::IntegerKernels& kernels, DType dtype, int64_t length);

  int64_t words() const { return words_; }
  /// Returns whether a tensor of such rows is laid out like that already.
  bool is_native() const { return flip_ == 0 && word_codes_ == 4 && length_ % 4 == 0; }
  /// Returns the end of what it wrote.
  uint8_t* lay_out(const uint8_t* codes, int64_t rows, uint8_t* target) const;

 private:
  int64_t length_;
  int64_t word_codes_;
  int64_t words_;
  uint8_t flip_;
};

/// Several matrices B, each packed into panels that are followed by the sums of its columns. With
/// a pairing the remainders come next: where those of each vector of columns end, their positions,
/// and their weights.
class CodeMatrices {
 public:
  /// Each has `strips` runs of `depth` rows, and each run starts a new word.
  CodeMatrices(const simd::Kernels& simd, DType dtype, int64_t count, int64_t strips, int64_t depth,
               int64_t columns);
  /// Describes a convolution's weights: a matrix for each group, with a run for each tap. `shape`
  /// is ONNX's.
  static CodeMatrices of_filters(const simd::Kernels& simd, DType dtype, const Shape& shape,
                                 int64_t groups);

  /// Returns the size of one matrix, in words.
  int64_t matrix_size() const;
  int64_t size() const { return element_count(Shape{count, matrix_size()}); }

  const simd::IntegerKernels& kernels() const { return pairing.kernels(*simd_); }
  /// Returns the fastest pairing for these row-major matrices.
  Pairing best_pairing(const uint8_t* codes, Team& team) const;
  /// Returns the remainder of one vector of a packed matrix's columns, with the positions of its
  /// words for offsets.
  simd::Remainder remainder(const int32_t* packed, int64_t vector) const;

  /// Packs row-major matrices.
  void pack(const uint8_t* codes, int32_t* packed, Team& team) const;
  /// Turns a convolution's weights into such matrices.
  std::vector<uint8_t> matrices_of_filters(const uint8_t* codes, Team& team) const;

  DType dtype;
  int64_t count;
  int64_t strips;
  int64_t depth;
  int64_t columns;
  Pairing pairing = {};

 private:
  int64_t words() const { return strips * ceil_div(depth, kernels().word_codes); }
  int64_t vectors() const { return ceil_div(columns, simd_->lanes); }
  void pack_panel(const uint8_t* codes, int64_t first_column, int32_t* panel, int32_t* sums) const;
  void take_remainders(int32_t* packed) const;

  const simd::Kernels* simd_;
};

/// A Broadcast has one number for each row or column (`step` is 1), one for all (0), or none.
template <class T>
struct Broadcast {
  const T* data = nullptr;
  int64_t step = 0;

  T operator[](int64_t i) const { return data != nullptr ? data[i * step] : T{0}; }
  void copy(int64_t count, T* target) const {
    if (data != nullptr && step != 0) {
      std::copy_n(data, count, target);
    } else {
      std::fill_n(target, count, (*this)[0]);
    }
  }
  Broadcast from(int64_t i) const { return {data != nullptr ? data + i * step : nullptr, step}; }
};

/// These are the operands of one product. Its sums are (A - a_zero) @ (B - b_zero) + offsets.
/// Without scales, C is those in int32. With them it is activation(sums * scales + bias + addend).
struct IntegerOperands {
  const uint8_t* a;  ///< A is as CodeRows lays it out.
  const int32_t* packed_b;
  void* c;
  Broadcast<uint8_t> a_zero;
  Broadcast<uint8_t> b_zero;
  Broadcast<int32_t> offsets = {};
  Broadcast<float> scales = {};
  const float* bias = nullptr;
  const void* addend = nullptr;    ///< It is laid out like C, and may be C.
  const float* factors = nullptr;  ///< These are as in an IntegerPanel.
};

/// IntegerPostOps says what follows the scales and the bias.
struct IntegerPostOps {
  simd::Activation activation = {};
  simd::Requantization requantization = {};

  int64_t addend_bytes() const { return requantization.addend ? 1 : 4; }
  int64_t result_bytes() const { return requantization.result ? 1 : 4; }
};

/// A PanelEnding holds the scales and the bias of one panel, while its kernel runs.
class PanelEnding {
 public:
  /// Sets all that follows the sums in `p`, whose columns start at `column`, and whose C starts
  /// `offset` elements in.
  PanelEnding(const IntegerOperands& operands, const IntegerPostOps& post_ops, int64_t offset,
              int64_t column, simd::IntegerPanel& p);

 private:
  std::array<float, simd::kMaxPanelWidth> scales_ = {};
  std::array<float, simd::kMaxPanelWidth> bias_ = {};
};

/// An IntegerGemm is a product of a fixed shape, cut into blocks for the caches and into tasks for
/// the threads.
class IntegerGemm {
 public:
  /// The depth, and the strides and offsets of A, count words. It is run on `count` sets of
  /// operands.
  IntegerGemm(const simd::Kernels& simd, GemmShape shape, DType a_dtype, const CodeMatrices& b,
              IntegerPostOps post_ops, int threads, int64_t count = 1);

  void run(Team& team, FunctionRef<IntegerOperands(int64_t)> operands) const;

 private:
  struct Corrections;

  void run_task(const IntegerOperands& operands, const RowBlocks::Task& task) const;
  const simd::Remainder* find_remainders(const int32_t* packed, int64_t column, int64_t columns,
                                         std::span<simd::Remainder> remainders,
                                         std::vector<int32_t>& offsets) const;
  void remove_zero_points(const IntegerOperands& operands, int64_t row, int64_t column,
                          Corrections& corrections, simd::IntegerPanel& p) const;

  const simd::Kernels* simd_;
  GemmShape shape_;
  IntegerPostOps post_ops_;
  DType a_dtype_;
  CodeMatrices b_;
  int64_t words_;  ///< This counts the words in a row of A.
  RowBlocks blocks_;
};

}  // namespace onward::cpu
