// Matrix products whose right operand has a few bits for each weight, and a scale for each block.
#pragma once

#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/simd/blocks.h"

namespace onward::cpu {

/// A BlockMatrix holds weights as ONNX stores them, with a row for each column of the product.
/// Nothing need be aligned.
struct BlockMatrix {
  int64_t depth;
  int64_t columns;
  int bits;
  int64_t block_size;
  const std::byte* codes;
  const std::byte* scales;  ///< The scales are float32.
  /// May be null. They are in float32 too, unless they are packed as the codes are.
  const std::byte* zeros;
  bool has_packed_zeros;

  /// Returns the smallest format that holds the matrix exactly.
  simd::BlockFormat format() const;
};

/// A BlockLayout describes such a matrix once it is packed into panels that follow each other.
struct BlockLayout {
  BlockLayout(const simd::Kernels& simd, const simd::BlockFormat& format, int64_t depth,
              int64_t columns);

  int64_t panel_words() const { return blocks * block_words; }
  int64_t words() const { return panels * panel_words(); }
  void pack(const BlockMatrix& matrix, int32_t* packed, Team& team) const;
  /// Reads a column back, as floats. The format must have no zero points.
  void read_column(const int32_t* packed, int64_t column, float* target) const;
  /// Reads a column's codes back, as they were given.
  void read_codes(const int32_t* packed, int64_t column, std::byte* target) const;
  /// Reads a panel back, as floats that lie as a Gemm's panel of full width does.
  void read_panel(const int32_t* packed, int64_t panel, float* target) const;

  const simd::Kernels* simd;
  simd::BlockFormat format;
  int64_t depth;
  int64_t columns;
  int64_t panels;
  int64_t blocks;
  /// These count the words in a row of scales, and in a whole block of a panel.
  int64_t scale_words;
  int64_t block_words;
};

/// A row of the result has the same bits whatever other rows there are.
class BlockGemm {
 public:
  /// With `rounds_a` it may round A to 8 bits, with a scale for each 32 numbers.
  BlockGemm(const BlockLayout& layout, int64_t rows, bool rounds_a, simd::Activation activation,
            int threads);

  size_t scratch_bytes() const;
  /// `packed_b` is the layout's words. With `gate`, which is laid out alike, there is no addend,
  /// and C is activation(A @ gate) * (A @ B + bias).
  void run(Team& team, const GemmOperands& operands, std::byte* scratch,
           const float* gate = nullptr) const;

 private:
  enum class Method : uint8_t {
    kCodedSpans,
    kRowByRow,  ///< It multiplies in float32, straight from the codes.
    kExpanded,  ///< Each task makes floats of its codes first, and gets the same bits.
  };

  int64_t first_row(int64_t block) const { return rows_ * block / row_blocks_; }
  void prepare_rows(const float* a, int64_t block, int64_t begin, int64_t end,
                    std::byte* prepared) const;
  void multiply(simd::BlockPanel p, float* buffer) const;

  BlockLayout layout_;
  int64_t rows_;
  simd::Activation activation_;
  int threads_;
  Method method_;
  /// A prepared row of A takes this many bytes.
  int64_t row_bytes_ = 0;
  double cycles_;
  int64_t row_blocks_;
  int64_t task_panels_;
  /// A lone row is multiplied by this many parts of the weights side by side.
  int64_t streams_ = 1;
  int64_t thread_floats_ = 0;
};

}  // namespace onward::cpu
