// Matrices that are packed straight from a file, as floats of any width or as blocks of codes.
#pragma once

#include <optional>

#include "ops/linear/stored_matrix.h"
#include "providers/cpu/compute/quantized/block_gemm.h"

namespace onward::cpu {

/// A PackedMatrix describes the right operand of a Gemm, or of a BlockGemm if it has `blocks`.
struct PackedMatrix {
  const simd::Kernels* simd;
  int64_t depth;
  int64_t columns;
  simd::FloatType type = simd::FloatType::kFloat32;
  std::optional<BlockLayout> blocks = {};
  Words words = Words::kFloat32;

  /// Returns how many 32-bit words it takes.
  int64_t size() const;

  /// Packs the stored rows from `first` on as its columns. The file's pages are released as it
  /// goes, and `report` is given their bytes.
  void pack(const ops::StoredMatrix& stored, int64_t first, float* packed, Team& team,
            FunctionRef<void(size_t)> report) const;
  /// Reads a column back. The matrix must have no zero points, and no pairs in its words.
  void read_column(const float* packed, int64_t column, float* target) const;
  /// Returns the panel that starts at this column, in float32. Unless it is that already, it is
  /// read into `buffer`, which has room for a panel of full width. There must be no pairs.
  MatrixView read_panel(const float* packed, int64_t column, float* buffer) const;

  size_t scratch_bytes(int64_t rows, int threads) const;
  /// Computes C = A @ B for any number of rows. The matrix must have no pairs in its words.
  void multiply(Team& team, const GemmOperands& operands, int64_t rows, bool rounds_a,
                std::byte* scratch) const;
};

}  // namespace onward::cpu
