// Products that need a packed matrix in another layout: transposed, or in pairs of bfloat16.
#pragma once

#include "providers/cpu/compute/quantized/packed_matrix.h"

namespace onward::cpu {

/// Each run packs the matrix again, a chunk of its columns at a time. That takes as long as some
/// tens of rows do, and spares a training step a second copy of each frozen weight.
class RepackedGemm {
 public:
  /// It computes A @ B, or with `transposes` A @ Bᵀ. An odd depth is never made into pairs.
  RepackedGemm(const PackedMatrix& b, int64_t rows, bool transposes, Words words, int threads);

  size_t scratch_bytes() const;
  /// There is neither a bias nor an addend.
  void run(Team& team, const GemmOperands& operands, std::byte* scratch) const;

 private:
  int64_t depth() const { return transposes_ ? b_.columns : b_.depth; }
  int64_t panel_floats() const { return b_.depth * b_.simd->panel_width; }
  int64_t chunk_floats() const { return chunk_ * round_up(b_.depth, b_.simd->lanes); }
  void repack(Team& team, const float* packed, int64_t first, int64_t count, float* buffers,
              float* chunk) const;

  PackedMatrix b_;
  int64_t rows_;
  bool transposes_;
  Words words_;
  int threads_;
  /// A chunk has this many columns of B, which make whole panels.
  int64_t chunk_;
};

}  // namespace onward::cpu
