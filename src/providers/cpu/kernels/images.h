// The parts of `add_images`.
#pragma once

#include <cmath>

#include "ops/images.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_resize(KernelTable& table);
void add_overlap(KernelTable& table);
void add_sampling(KernelTable& table);

/// Keys' cubic convolution kernel, whose slope at a distance of 1 is `a`.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

/// As std::clamp, but NaN becomes `low`, so that the result is safe to use as an index.
inline double confine(double x, double low, double high) {
  return x > low ? std::min(x, high) : low;
}

/// Returns `index`, having checked that it names one of `count` images.
inline int64_t checked_batch_index(double index, int64_t count) {
  require(index >= 0 && index < static_cast<double>(count),
          "expected each region's batch index to be from 0 to {}, got {}", count - 1, index);
  return static_cast<int64_t>(index);
}

}  // namespace onward::cpu
