#pragma once

#include <vector>

#include "base/memory/tensor.h"

namespace onward::cpu {

/// Finds strings or numbers in a fixed list. All NaNs are one key, and so are both zeros.
class KeyIndex {
 public:
  /// Of keys that repeat, the last is found.
  explicit KeyIndex(Tensor keys);

  int64_t size() const { return keys_.size(); }

  /// Writes the place of each of `count` items in the list, or `size()` for one that is not in it.
  /// The items are strings, floats or integers, as the keys are, but may have another width.
  void find(DType dtype, const std::byte* items, int64_t count, int64_t* positions) const;
  Ints find(const Tensor& items) const;

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  struct Slot {
    uint64_t code = 0;  ///< This is a number's bits, or a string's hash.
    uint32_t position = kEmpty;
  };

  /// Returns where the key is, or where it would go. `name` is null for a number.
  size_t slot_of(uint64_t code, const std::string* name) const;

  Tensor keys_;
  std::vector<Slot> slots_;  ///< The table uses open addressing, and is at most half full.
};

}  // namespace onward::cpu
