// MurmurHash3 in its 32-bit form, which scikit-learn's hashing vectorizers use.

#include <bit>

#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

/// Mixes up to four bytes, read as a little-endian number.
uint32_t scrambled(std::string_view bytes) {
  uint32_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    word |= uint32_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
}

inline uint32_t murmur_hash(std::string_view key, uint32_t seed) {
  const auto length = static_cast<uint32_t>(key.size());
  uint32_t hash = seed;
  for (; key.size() >= 4; key.remove_prefix(4))
    hash = std::rotl(hash ^ scrambled(key.substr(0, 4)), 13) * 5 + 0xe6546b64U;
  hash ^= scrambled(key) ^ length;
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return hash ^ hash >> 16;
}

Launch hash_elements(Setup& s) {
  const auto seed = static_cast<uint32_t>(s.node.integer("seed"));
  return [seed, dtype = s.dtype(), count = s.size()](const Call& call) {
    auto* hashes = call.out<uint32_t>();
    visit_storage(dtype, [&]<class T>() {
      for (const T& x : std::span(call.in<T>(0), count)) {
        if constexpr (std::is_same_v<T, std::string>) {
          *hashes++ = murmur_hash(x, seed);
        } else {
          *hashes++ = murmur_hash({reinterpret_cast<const char*>(&x), sizeof x}, seed);
        }
      }
    });
  };
}

}  // namespace

void add_murmur_hash(KernelTable& table) {
  table.add("com.microsoft.MurmurHash3", any_type, hash_elements);
}

}  // namespace onward::cpu
