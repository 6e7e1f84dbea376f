// Visiting the elements of several strided arrays together.
#pragma once

#include <array>

#include "base/shape.h"
#include "base/system/thread_pool.h"

namespace onward::cpu {

/// A Walk is a loop over a shape, with one offset for each operand. Axes that every operand treats
/// as one are merged, so that the rows handed to the body are as long as they can be.
class Walk {
 public:
  static constexpr size_t kMaxOperands = 8;
  using Offsets = std::array<int64_t, kMaxOperands>;

  /// `strides[k]` has operand k's stride for each axis.
  Walk(const Shape& shape, const std::vector<Ints>& strides);

  /// Operand 0 has `shape`; the others are tensors of `inputs`' shapes, broadcast to it.
  static Walk broadcasting(const Shape& shape, const std::vector<Shape>& inputs);

  /// Returns each operand's stride within a row.
  const Offsets& steps() const { return axes_.back().strides; }

  /// Returns the same walk without its last axis, so that each of its elements is a whole row of
  /// this one.
  Walk over_rows() const;

  /// Calls `row(offsets, count)` for parts of rows, on several threads if that is worth it.
  void run(Team& team, double cycles_per_element,
           FunctionRef<void(const Offsets&, int64_t)> row) const;

  /// Does that for the elements from `begin` to `end`, at least one, on this thread.
  void run_part(int64_t begin, int64_t end, FunctionRef<void(const Offsets&, int64_t)> row) const;

  struct Axis {
    int64_t size;
    Offsets strides;
  };
  /// Returns the axes after merging. There is at least one.
  const std::vector<Axis>& axes() const { return axes_; }

 private:
  std::vector<Axis> axes_;
  int64_t size_;
};

}  // namespace onward::cpu
