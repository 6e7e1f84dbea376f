#pragma once

#include <cstddef>
#include <map>

namespace onward {

/// Lays out blocks in a buffer that does not exist yet, reusing the space of those released.
class OffsetAllocator {
 public:
  /// Returns the block's offset, a multiple of `Device::kAlignment`.
  size_t allocate(size_t bytes);
  void release(size_t offset, size_t bytes);
  /// Returns how large the buffer must be.
  size_t size() const { return size_; }

 private:
  /// Maps each gap's offset to its length. No two gaps touch.
  std::map<size_t, size_t> gaps_;
  size_t size_ = 0;
};

}  // namespace onward
