#pragma once

#include <cstdint>

namespace onward {

/// Folds `value` into `hash`, with the finalizer of SplitMix64.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  uint64_t x = (hash ^ 0x9E3779B97F4A7C15) * 0xFF51AFD7ED558CCD + value;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

}  // namespace onward
