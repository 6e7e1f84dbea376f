#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace onward {

/// Folds `value` into `hash`, with the finalizer of SplitMix64.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  uint64_t x = (hash ^ 0x9E3779B97F4A7C15) * 0xFF51AFD7ED558CCD + value;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// Mixes `bytes` into a hash that is the same in every process. It tells accidents apart, but not
/// forgeries.
inline uint64_t mix(uint64_t hash, std::string_view bytes) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[i], std::min(sizeof word, bytes.size() - i));
    hash = mix(hash, word);
  }
  return mix(hash, bytes.size());
}

}  // namespace onward
