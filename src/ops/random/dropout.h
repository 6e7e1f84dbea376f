// The private operators that Dropout becomes in training.
#pragma once

#include <cstdint>

namespace onward::ops {

/// Gives two random uint32.
constexpr const char* kRandomKey = "onward.RandomKey";

/// Takes x and a key, and applies Dropout by 'ratio', whose mask follows from the key and each
/// element's index. So it is its own gradient, and no mask is stored.
constexpr const char* kKeyedDropout = "onward.KeyedDropout";

/// This hash decides whether kKeyedDropout keeps element i, in 32-bit arithmetic that wraps:
///
///   h = (i + key[0]) * kFirst
///   h = (h ^ h >> 16 ^ key[1]) * kSecond
///   h = (h ^ h >> 15) * kThird
///   kept = h >= ratio * 2^32
///
/// It takes a third of Philox's time, and vectors can hash any elements in any order.
namespace dropout_hash {

constexpr uint32_t kFirst = 0x9E3779B1;
constexpr uint32_t kSecond = 0x21F0AAAD;
constexpr uint32_t kThird = 0x735A2D97;

}  // namespace dropout_hash
}  // namespace onward::ops
