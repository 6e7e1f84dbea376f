#include "providers/gpu/device/replayer.h"

#include <algorithm>

#include "runtime/run.h"

namespace onward::gpu {
namespace {

/// Each concurrent run has addresses of its own, and a caller who keeps a result until the next
/// one comes makes them alternate.
constexpr size_t kMaxEntries = 16;

}  // namespace

void GpuReplayer::queue(Run& run, std::span<const Address> addresses, FunctionRef<void()> launch) {
  auto& stream = static_cast<GpuStream&>(run.stream(device_));
  const Address key = stream.replay_key();
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const auto& each) {
    return each->stream == key && std::ranges::equal(each->addresses, addresses);
  });
  if (found == entries_.end()) {
    entries_.push_front(std::make_shared<Entry>(Entry{key, {addresses.begin(), addresses.end()}}));
    if (entries_.size() > kMaxEntries) entries_.pop_back();
    lock.unlock();
    return launch();
  }
  entries_.splice(entries_.begin(), entries_, found);
  // The key names this run's queue, so no other run is using the entry.
  const std::shared_ptr<Entry> entry = *found;
  const bool records = !entry->replay && !has_failed_;
  lock.unlock();
  if (records && !(entry->replay = stream.record(launch))) {
    run.logger().write(Severity::kInfo,
                       "{} could not record some launches, and makes each by itself",
                       static_cast<Device&>(device_));
    const std::lock_guard again(mutex_);
    has_failed_ = true;
  }
  entry->replay ? stream.replay(*entry->replay) : launch();
}

}  // namespace onward::gpu
