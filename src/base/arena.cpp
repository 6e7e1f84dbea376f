#include "base/arena.h"

#include <bit>

#include "base/error.h"

namespace onward {
namespace {

/// Long enough to bridge a few runs of another size, and short enough that one huge request does
/// not keep its memory.
constexpr uint64_t kIdleRuns = 16;

/// Four sizes to each doubling, so that requests which differ a little share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 4, Device::kAlignment);
  return std::max((bytes + step - 1) / step, size_t{1}) * step;
}

}  // namespace

Arena::~Arena() { free_idle_before(UINT64_MAX); }

std::shared_ptr<Buffer> Arena::allocate(size_t bytes, Fit fit) {
  size_t size = size_class(bytes);
  void* handle = nullptr;
  {
    const std::lock_guard lock(mutex_);
    auto block = idle_.lower_bound(size);
    if (block != idle_.end() && block->first / 4 <= size) {
      // Of equal blocks, the latest is likeliest to be in the cache.
      block = std::prev(idle_.upper_bound(fit == Fit::kRoomiest ? 4 * size : block->first));
      size = block->first;
      handle = block->second.handle;
      idle_.erase(block);
    }
  }
  if (handle == nullptr) {
    try {
      handle = device_->allocate(size);
    } catch (const Error&) {
      const std::lock_guard lock(mutex_);
      free_idle_before(UINT64_MAX);
      handle = device_->allocate(size);
    }
  }
  return std::make_shared<Buffer>(*device_, handle, size, Buffer::Ownership::kOwned,
                                  [owner = weak_from_this(), device = device_, handle, size] {
                                    if (const auto arena = owner.lock()) {
                                      arena->give_back(handle, size);
                                    } else {
                                      device->free(handle, size);
                                    }
                                  });
}

Tensor Arena::tensor(DType dtype, Shape shape) {
  if (dtype == DType::kString) return {dtype, std::move(shape)};
  const size_t bytes = element_count(shape) * size_of(dtype);
  return {dtype, std::move(shape), allocate(bytes)};
}

void Arena::end_run() {
  const std::lock_guard lock(mutex_);
  if (++run_ % kIdleRuns == 0) free_idle_before(run_ - kIdleRuns);
}

size_t Arena::idle_bytes() const {
  const std::lock_guard lock(mutex_);
  size_t bytes = 0;
  for (const auto& block : idle_) bytes += block.first;
  return bytes;
}

void Arena::give_back(void* handle, size_t size) {
  const std::lock_guard lock(mutex_);
  idle_.emplace(size, Idle{handle, run_});
}

void Arena::free_idle_before(uint64_t run) {
  std::erase_if(idle_, [&](const auto& block) {
    if (block.second.since_run >= run) return false;
    device_->free(block.second.handle, block.first);
    return true;
  });
}

}  // namespace onward
