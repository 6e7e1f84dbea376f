// A matrix of weights as a file stores it, read a few rows at a time.
#pragma once

#include "base/memory/tensor.h"
#include "base/system/thread_pool.h"

namespace onward::ops {

/// BlockRows holds some rows as MatMulNBits takes them, with zero points as floats.
struct BlockRows {
  std::vector<uint8_t> codes;
  std::vector<float> scales;
  /// This is empty if zero is the middle code.
  std::vector<float> zeros;
};

/// A StoredMatrix has a row for each output of its product. Its tensors need not be aligned.
struct StoredMatrix {
  enum class Coding : uint8_t {
    /// The tensors are matrices whose rows, or columns if it `is_transposed`, follow each other.
    kFloats,
    /// They are codes of `bits` bits, [rows, bytes]; scales, [rows, blocks]; and perhaps zero
    /// points, as many as the scales. A row without a `block_size` is one block.
    kIntegers,
    /// They are codes in E2M1, [rows, depth / 2], and powers of two in E8M0, [rows, depth / 32].
    kMxfp4,
    /// They are words in a provider's own layout, and a vector that has the rows, the depth, and
    /// what else the provider needs to know of that layout. Only it can read the rows.
    kPacked,
  };

  std::vector<Tensor> tensors;
  Coding coding = Coding::kFloats;
  bool is_transposed = false;
  /// Unless they are integers already, the weights are to be rounded to this many bits, if any.
  int bits = 0;
  int64_t block_size = 0;

  int64_t rows() const;
  int64_t depth() const;

  /// Returns whether it is multiplied as blocks of codes, and not as floats.
  bool has_blocks() const { return coding != Coding::kFloats || bits > 0; }
  /// These describe what `read_blocks` gives. MXFP4 fits 8 bits exactly.
  int code_bits() const { return bits > 0 ? bits : 8; }
  int64_t code_block() const;
  bool has_zeros() const { return coding == Coding::kIntegers && tensors.size() > 2; }

  /// Reads rows `begin` to `end` unrounded. The matrix must not be of integers.
  void read_floats(int64_t begin, int64_t end, float* target) const;
  BlockRows read_blocks(int64_t begin, int64_t end) const;
  BlockRows read_all_blocks(Team& team) const;
  /// Lets go of the file's pages behind rows that have been read, and returns their bytes.
  size_t release(int64_t begin, int64_t end) const;

  /// Returns a 16-bit type that holds each of the floats exactly, or else float32.
  DType narrowest_type() const;
};

/// Returns a byte for each scale, from zero points that are packed along the scales' last axis.
Tensor unpacked_zero_points(const Tensor& packed, const Shape& scales, int bits);

}  // namespace onward::ops
