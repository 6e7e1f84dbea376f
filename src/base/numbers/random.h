// Counter-based random numbers: an element's value depends on its stream and its index, and so not
// on how the work is split.
#pragma once

#include <array>
#include <cstdint>

namespace onward {

struct RandomStream {
  uint64_t seed;
  uint64_t step;

  /// Returns two independent words for each index, by Philox4x32-10.
  std::array<uint64_t, 2> bits(uint64_t index) const;
};

/// Returns a number in [0, 1).
inline double to_unit_interval(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// Returns the process's next stream. Until `set_seed` is called, the seed is random.
RandomStream next_random_stream();
/// Starts the process's streams over.
void set_seed(uint64_t seed);

}  // namespace onward
