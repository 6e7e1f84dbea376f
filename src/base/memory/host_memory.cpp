#include "base/memory/host_memory.h"

#include <atomic>
#include <map>
#include <mutex>
#include <new>

#include "base/error.h"
#include "base/memory/arena.h"
#include "base/system/cgroup.h"
#include "base/system/os.h"
#include "base/system/per_process.h"

namespace onward {
namespace {

/// Asking the system takes as long as writing to a few hundred kilobytes for the first time, so it
/// is asked again only after this many more bytes.
constexpr int64_t kBytesBetweenChecks = int64_t{32} << 20;
/// This much is left free for what is not a tensor, and for reporting the error.
constexpr int64_t kReserveBytes = int64_t{16} << 20;

/// Large blocks come straight from the OS, so that they get huge pages and really go back.
bool uses_pages(size_t bytes) { return Arena::kSharesBlocks && bytes >= os::kHugePage; }

/// Knows which blocks the system has granted, since it counts a page only once that is written.
class Ledger {
 public:
  /// Gives null if the system refuses.
  void* allocate(size_t bytes) {
    const auto wanted = static_cast<int64_t>(std::min<size_t>(bytes, int64_t{1} << 60));
    const bool must_check = credit_.fetch_sub(wanted, std::memory_order_relaxed) < wanted;
    std::unique_lock lock(mutex_, std::defer_lock);
    if (must_check || uses_pages(bytes)) lock.lock();
    if (must_check) require_room(wanted);
    if (!uses_pages(bytes))
      return operator new (bytes, std::align_val_t{Device::kAlignment}, std::nothrow);
    void* block = os::allocate_pages(bytes);
    if (block != nullptr) blocks_.emplace(block, bytes);
    return block;
  }

  void free(void* block, size_t bytes) {
    if (!uses_pages(bytes)) return operator delete (block, std::align_val_t{Device::kAlignment});
    std::unique_lock lock(mutex_);
    blocks_.erase(block);
    lock.unlock();
    os::free_pages(block, bytes);
  }

 private:
  /// The answer may be too low, but only if it is at least `enough` even so.
  int64_t room(int64_t enough) {
    int64_t left = os::memory_headroom().value_or(INT64_MAX);
    for (const auto& [block, bytes] : blocks_) left -= static_cast<int64_t>(bytes);
    // Finding which pages the system has counted already is slow, and matters only near the limit.
    if (left >= enough) return left;
    std::erase_if(blocks_, [&](const auto& block) {
      const size_t written = os::resident_bytes(block.first, block.second);
      left += static_cast<int64_t>(written);
      return written == block.second;
    });
    return left;
  }

  void require_room(int64_t wanted) {
    credit_ = 0;
    // Each page also takes an entry in the page tables, which count against the limit.
    const int64_t needed = wanted + wanted / 512 + kReserveBytes;
    int64_t left = room(needed + kBytesBetweenChecks);
    if (left < needed) {
      os::trim_heap();
      left = room(needed + kBytesBetweenChecks);
    }
    if (left < needed) {
      fail(ErrorCode::kFail,
           "out of memory: {} more bytes are needed, and the container's limit or the machine "
           "leaves {}; free some, raise that limit, or use smaller inputs",
           wanted, std::max<int64_t>(left - kReserveBytes, 0));
    }
    credit_ = std::min(left - needed, kBytesBetweenChecks);
  }

  std::mutex mutex_;
  /// Holds the large blocks that may have pages which were never written.
  std::map<void*, size_t> blocks_;
  /// This many bytes may be allocated before the system is asked again.
  std::atomic<int64_t> credit_ = kReserveBytes / 4;
};

}  // namespace

void* allocate_on_host(size_t bytes) {
  void* block = per_process<Ledger>().allocate(bytes);
  if (block == nullptr) {
    fail(ErrorCode::kFail,
         "out of memory: could not allocate {} bytes; free some, or use smaller inputs", bytes);
  }
  return block;
}

void free_on_host(void* block, size_t bytes) noexcept { per_process<Ledger>().free(block, bytes); }

}  // namespace onward
