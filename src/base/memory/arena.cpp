#include "base/memory/arena.h"

#include <bit>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/system/os.h"

namespace onward {
namespace {

/// Long enough to bridge a few runs of another size, and short enough that one huge request does
/// not keep its memory.
constexpr uint64_t kIdleRuns = 16;
/// An arena with this much idle memory starts a thread to free it, in case its session gets no more
/// runs. A run that needs this much takes far longer than getting it again.
constexpr size_t kWatchedBytes = size_t{32} << 20;
constexpr std::chrono::seconds kHostTick(1);
/// Freeing a device's block waits for all the device's work, and getting it again takes as long as
/// a run. So a server keeps its blocks between sparse requests.
constexpr std::chrono::seconds kDeviceTick(300);

/// Rounds a size up to its class. There are four classes to each doubling, so that requests which
/// differ a little share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 4, Device::kAlignment);
  return std::max((bytes + step - 1) / step, size_t{1}) * step;
}

/// A small tensor's shape and bookkeeping take more than its elements.
size_t counted(size_t bytes) { return std::max<size_t>(bytes, 512); }

thread_local Arena* innermost = nullptr;

}  // namespace

Arena::Scope::Scope(const std::shared_ptr<Arena>& arena)
    : outer_(std::exchange(innermost, arena.get())) {}

Arena::Scope::~Scope() { innermost = outer_; }

Arena* Arena::Scope::current() { return innermost; }

Arena::~Arena() { free_idle_before(UINT64_MAX); }

std::shared_ptr<Buffer> Arena::allocate(size_t bytes, Fit fit) {
  if (!kSharesBlocks) fit = Fit::kExact;
  const size_t least = std::max(bytes, kSharesBlocks ? Device::kAlignment : 1);
  size_t size = fit == Fit::kExact ? least : size_class(bytes);
  void* handle = nullptr;
  if (fit != Fit::kExact) {
    const std::lock_guard lock(mutex_);
    // Under a limit, a block that is too large could leave no room for the next.
    const size_t most = limit_.bytes == SIZE_MAX ? 4 * size : size;
    auto block = idle_.lower_bound(least);
    if (block != idle_.end() && block->first <= most) {
      // Of equal blocks, the latest is likeliest to be in the cache.
      block = std::prev(idle_.upper_bound(fit == Fit::kRoomiest ? most : block->first));
      if (device_ != host_device()) {
        // Equal runs then get equal addresses, which lets a device replay their work.
        block = std::min_element(idle_.lower_bound(block->first), std::next(block),
                                 [](const auto& a, const auto& b) {
                                   return std::less()(a.second.handle, b.second.handle);
                                 });
      }
      size = block->first;
      handle = block->second.handle;
      idle_.erase(block);
      idle_bytes_ -= size;
    }
  }
  if (handle == nullptr) handle = allocate_block(size, least);
  // Freeing a device's block may wait for all its work.
  const bool recycles = fit != Fit::kExact || device_ != host_device();
  return std::make_shared<Buffer>(
      *device_, handle, size, Buffer::Ownership::kOwned,
      [owner = weak_from_this(), device = device_, handle, size, recycles] {
        if (const auto arena = owner.lock()) {
          arena->give_back(handle, size, recycles);
        } else {
          device->free(handle, size);
        }
      });
}

void* Arena::allocate_block(size_t& size, size_t least) {
  const auto attempt = [&] {
    std::unique_lock lock(mutex_);
    if (counted(size) > limit_.bytes - held_bytes_) report_limit(size);
    held_bytes_ += counted(size);
    lock.unlock();
    try {
      return device_->allocate(size);
    } catch (...) {
      lock.lock();
      held_bytes_ -= counted(size);
      throw;
    }
  };
  try {
    return attempt();
  } catch (const Error&) {
    free_idle();
  }
  size = least;
  return attempt();
}

void Arena::require_room(size_t bytes) const {
  if (bytes <= limit_.bytes) return;
  const std::lock_guard lock(mutex_);
  report_limit(bytes);
}

void Arena::report_limit(size_t wanted) const {
  fail(ErrorCode::kFail,
       "out of memory on {}: {} more bytes are needed beside the {} in use, and {} is {}; raise "
       "that, or use smaller inputs",
       *device_, wanted, held_bytes_ - idle_bytes_, limit_.option, limit_.bytes);
}

Tensor Arena::tensor(DType dtype, Shape shape, Fit fit) {
  if (dtype == DType::kString) return {dtype, std::move(shape)};
  const size_t bytes = element_count(shape) * size_of(dtype);
  return {dtype, std::move(shape), allocate(bytes, fit)};
}

void Arena::end_run() {
  const std::lock_guard lock(mutex_);
  if (++run_ % kIdleRuns == 0) free_idle_before(run_ - kIdleRuns);
}

void Arena::free_idle() {
  const std::lock_guard lock(mutex_);
  free_idle_before(UINT64_MAX);
}

size_t Arena::idle_bytes() const {
  const std::lock_guard lock(mutex_);
  return idle_bytes_;
}

void Arena::give_back(void* handle, size_t size, bool recycles) {
  const std::lock_guard lock(mutex_);
  if (!recycles) {
    held_bytes_ -= counted(size);
    return device_->free(handle, size);
  }
  idle_.emplace(size, Idle{handle, run_, tick_});
  idle_bytes_ += size;
  if (idle_bytes_ >= kWatchedBytes && watcher_ != os::process_id()) watch();
}

void Arena::watch() {
  const auto keep_ticking = [weak = weak_from_this(),
                             period = device_ == host_device() ? kHostTick : kDeviceTick] {
    for (bool goes_on = true; goes_on;) {
      std::this_thread::sleep_for(period);
      const auto arena = weak.lock();
      goes_on = arena && arena->tick();
    }
  };
  try {
    std::thread(keep_ticking).detach();
    watcher_ = os::process_id();
  } catch (const std::system_error&) {
    // The OS allows no more threads. Later runs will free the blocks.
  }
}

bool Arena::tick() {
  const std::lock_guard lock(mutex_);
  free_idle_before(0, tick_++);
  if (idle_bytes_ < kWatchedBytes) watcher_ = 0;
  return watcher_ != 0;
}

void Arena::free_idle_before(uint64_t run, uint64_t tick) {
  std::erase_if(idle_, [&](const auto& block) {
    if (block.second.since_run >= run && block.second.since_tick >= tick) return false;
    device_->free(block.second.handle, block.first);
    idle_bytes_ -= block.first;
    held_bytes_ -= counted(block.first);
    return true;
  });
}

}  // namespace onward
