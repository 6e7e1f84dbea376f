#pragma once

#include <map>
#include <memory>

#include "base/memory/device.h"
#include "base/memory/tensor.h"
#include "base/system/mutex.h"

namespace onward {

/// Recycles a device's blocks, so that steady work meets no allocator and no page faults. It is
/// thread-safe. Its buffers may outlive it.
///
/// A block is freed once some runs have had no use for it. While much is idle, it is also freed
/// after some seconds on the host, and after some minutes on another device.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  /// A Limit is the most that an arena may hold, in use or idle.
  struct Limit {
    size_t bytes = SIZE_MAX;
    /// Errors name the limit by this option.
    std::string_view option = {};
  };

  /// While a Scope lives, all that its thread allocates on the host comes from this arena, and so
  /// counts against its limit. Null stands for none.
  class Scope {
   public:
    explicit Scope(const std::shared_ptr<Arena>& arena);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    /// Returns the arena of the thread's innermost Scope, or null.
    static Arena* current();

   private:
    Arena* outer_;
  };

  /// Under a fuzzer each tensor is an allocation of its own, so that ASan sees where it ends.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  static constexpr bool kSharesBlocks = false;
#else
  static constexpr bool kSharesBlocks = true;
#endif

  /// Must be owned by a shared_ptr.
  Arena(std::shared_ptr<Device> device, Limit limit) : device_(std::move(device)), limit_(limit) {}
  explicit Arena(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  const std::shared_ptr<Device>& device() const { return device_; }

  /// Says which idle block to take, of those that are up to four times too large.
  enum class Fit : uint8_t {
    kTightest,
    /// The largest block suits memory that soon comes back. When sizes vary, this keeps one large
    /// block in use, where the tightest fit would let it be freed between the large requests.
    kRoomiest,
    /// Memory that stays in use takes no idle block, and is not rounded up.
    kExact,
  };

  std::shared_ptr<Buffer> allocate(size_t bytes, Fit fit = Fit::kTightest);
  Tensor tensor(DType dtype, Shape shape, Fit fit = Fit::kTightest);

  /// Throws if its limit could never allow this many.
  void require_room(size_t bytes) const;

  /// Marks the end of a run, and frees the blocks that recent runs have had no use for.
  void end_run();

  void free_idle();
  size_t idle_bytes() const;

 private:
  struct Idle {
    void* handle;
    uint64_t since_run;
    uint64_t since_tick;
  };

  /// May lower `size` to `least`.
  void* allocate_block(size_t& size, size_t least);
  void give_back(void* handle, size_t size, bool recycles);
  [[noreturn]] void report_limit(size_t wanted) const;
  void free_idle_before(uint64_t run, uint64_t tick = 0);
  /// Starts a thread that ticks until little is idle.
  void watch();
  /// Returns whether to go on.
  bool tick();

  std::shared_ptr<Device> device_;
  Limit limit_;
  mutable Mutex mutex_;
  std::multimap<size_t, Idle> idle_;
  size_t idle_bytes_ = 0;
  size_t held_bytes_ = 0;
  uint64_t run_ = 0;
  uint64_t tick_ = 0;
  /// This is the process whose thread is watching. The child of a fork has to start its own.
  int64_t watcher_ = 0;
};

}  // namespace onward
