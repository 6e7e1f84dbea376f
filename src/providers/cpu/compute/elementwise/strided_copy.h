// Copying between strided arrays: the work of Transpose, Slice, Expand and their like.
#pragma once

#include "base/numbers/dtype.h"
#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

constexpr double kCyclesPerCopiedByte = 0.06;

/// Copies `count` rows of `bytes` each, and is quick for the shortest too. Strides count bytes.
void copy_rows(const void* source, int64_t source_stride, void* target, int64_t target_stride,
               int64_t bytes, int64_t count);

/// A StridedCopy copies between two strided arrays of one shape.
class StridedCopy {
 public:
  StridedCopy(DType dtype, const Shape& shape, const Ints& source_strides,
              const Ints& target_strides, const simd::Kernels& simd);

  void run(Team& team, const void* source, void* target) const;

 private:
  /// Short rows go in blocks. A block is part of one long axis, perhaps with a second axis that it
  /// is transposed with. Strides count bytes.
  struct Blocks {
    /// Each item is an element, or a whole row where those are contiguous.
    int64_t item_bytes;
    Walk::Axis along;
    int64_t length;
    std::optional<Walk::Axis> across;
    /// Its operands are the source, the target, and the block's start on its axis.
    Walk starts;
  };

  static Blocks blocks_of(std::vector<Walk::Axis> axes, int64_t item_bytes);
  void copy_long_rows(Team& team, const void* source, void* target) const;
  void copy_block(const std::byte* source, std::byte* target, int64_t count) const;

  DType dtype_;
  Walk walk_;
  std::optional<Blocks> blocks_;
  const simd::Kernels* simd_;
};

}  // namespace onward::cpu
