#include "runtime/offset_allocator.h"

#include "base/error.h"
#include "base/memory/device.h"

namespace onward {
namespace {

size_t aligned(size_t bytes) {
  return (bytes + Device::kAlignment - 1) / Device::kAlignment * Device::kAlignment;
}

}  // namespace

size_t OffsetAllocator::allocate(size_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) return 0;
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  if (best != gaps_.end()) {
    const auto [offset, length] = *best;
    gaps_.erase(best);
    if (length > bytes) gaps_[offset + bytes] = length - bytes;
    return offset;
  }
  size_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    gaps_.erase(offset);
  }
  if (__builtin_add_overflow(offset, bytes, &size_) || size_ > SIZE_MAX / 4) {
    fail(ErrorCode::kFail, "out of memory: the tensors are too large to address");
  }
  return offset;
}

void OffsetAllocator::release(size_t offset, size_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) return;
  if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
    bytes += after->second;
    gaps_.erase(after);
  }
  const auto gap = gaps_.emplace(offset, bytes).first;
  if (gap == gaps_.begin()) return;
  if (const auto before = std::prev(gap); before->first + before->second == offset) {
    before->second += bytes;
    gaps_.erase(gap);
  }
}

}  // namespace onward
