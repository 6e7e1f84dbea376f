// Pooling a row at a time: first down the rows that a window covers, and then along the result. A
// large window then costs the sum of its sides, and vectors are full however few channels there
// are.
#pragma once

#include <optional>
#include <span>

#include "providers/cpu/compute/convolution/window_runs.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

class LinePool {
 public:
  /// Says what an average divides by.
  enum class Count : uint8_t { kInside, kPadded, kWhole };

  /// Returns whether this is faster than taking each window's taps directly.
  static bool suits(const simd::Kernels& simd, const ops::Window& window, int64_t channels);

  /// Without a `count` it takes the maximum.
  LinePool(const simd::Kernels& simd, const ops::Window& window, int64_t batch, int64_t channels,
           std::optional<Count> count);

  void run(Team& team, const float* x, float* y) const;

 private:
  /// Pools `count` lines along their length. `spare` has room for twice as many.
  void pool_along(const float* lines, int64_t count, float* spare, float* y) const;
  /// Turns rows of sums into averages. Each row has a correction, which is 1 unless its windows
  /// count fewer rows than the kernel has.
  void divide(std::span<const float> corrections, float* sums) const;

  const simd::Kernels* simd_;
  ops::WindowAxis<int64_t> axis_;
  int64_t channels_;
  std::optional<Count> count_;
  simd::Operator op_;
  /// Each row of the image is one pixel of these runs.
  WindowRuns rows_;
  double whole_rows_ = 1;
  /// A line is a row with its padding. It has this many elements, and a block this many lines.
  int64_t length_;
  int64_t block_lines_;
  /// Says whether a block's pixels are first sorted by their remainder after the stride, so that
  /// the windows' taps are neighbours again.
  bool sorts_phases_;
  Ints offsets_;
  /// This holds the reciprocal of the count for each result of a block, if all the kernel's rows
  /// count.
  std::vector<float> factors_;
};

}  // namespace onward::cpu
