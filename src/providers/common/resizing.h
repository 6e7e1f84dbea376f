// Where each position of a Resize node's result reads, for any provider's kernel.
#pragma once

#include <array>
#include <cmath>

#include "runtime/kernel.h"

namespace onward {

/// Returns Keys' cubic convolution kernel, whose slope at a distance of 1 is `a`.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

/// Works as std::clamp does, but NaN becomes `low`, so that the result is safe to use as an index.
inline double confine(double x, double low, double high) {
  return x > low ? std::min(x, high) : low;
}

/// A Resizing carries out a Resize as one pass for each axis that changes.
struct Resizing {
  /// A Pass turns [outer, input, inner] into [outer, output, inner].
  struct Pass {
    int64_t outer;
    int64_t input;
    int64_t output;
    int64_t inner;
    int64_t taps = 1;
    /// Each output position has `taps` sources and weights. There are no weights in nearest mode.
    Ints sources;
    std::vector<double> weights;

    int64_t output_size() const { return element_count(Shape{outer, output, inner}); }
  };

  explicit Resizing(const Setup& s);

  /// Reserves room for the results of the passes before the last, in two buffers that take turns.
  std::array<size_t, 2> reserve(Setup& s, size_t element_bytes) const;

  std::vector<Pass> passes;
  /// Their `sources` are the positions in the result that a crop takes from outside the image.
  std::vector<Pass> blanks;
};

}  // namespace onward
