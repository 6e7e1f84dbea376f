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
  std::array<uint64_t, 2> bits(uint64_t index) const {
    const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
    const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
    std::array counter = {low(index), high(index), low(step), high(step)};
    std::array key = {low(seed), high(seed)};
    _Pragma("GCC unroll 10") for (int round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * counter[0];
      const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
      counter = {high(second) ^ counter[1] ^ key[0], low(second), high(first) ^ counter[3] ^ key[1],
                 low(first)};
      key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
    }
    return {uint64_t{counter[1]} << 32 | counter[0], uint64_t{counter[3]} << 32 | counter[2]};
  }
};

/// Returns a number in [0, 1).
inline double to_unit_interval(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// Returns the process's next stream. Until `set_seed` is called, the seed is random.
RandomStream next_random_stream();
/// Starts the process's streams over.
void set_seed(uint64_t seed);

}  // namespace onward
