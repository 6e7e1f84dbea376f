// All that the GPU kernels need of CUDA or OpenCL. Both drivers are thin: what can be done once for
// both is done above this interface.
#pragma once

#include <array>

#include "base/error.h"
#include "base/function_ref.h"
#include "providers/gpu/device/problems.h"

namespace onward::gpu {

/// A kernel runs in groups of this many threads, with at most this much local memory, unless it has
/// a Footprint of its own. A device that offers less is not listed.
constexpr int kGroupSize = 256;
constexpr size_t kLocalBytes = 32 << 10;

/// Each device that `has_tensor_cores` allows a group this much shared memory.
constexpr int64_t kMostSharedMemory = 99 << 10;

/// A Footprint is what each group of a kernel takes. Only the kernels of CUDA's tier choose theirs.
struct Footprint {
  int64_t threads = kGroupSize;
  /// This is the size of `shared_memory()`.
  int64_t shared_bytes = 0;
  /// Unless this is 0, the compiler may use as many registers as let this many groups share a
  /// multiprocessor. Otherwise it saves registers, even by putting off loads until they are needed.
  int64_t groups_together = 0;
};

/// A Program is a compiled kernel. Any number of threads may launch it at once.
class Program {
 public:
  virtual ~Program() = default;

  std::string name;
};

/// An Argument is a buffer's handle, a number of 4 or 8 bytes, or a larger struct that `handle`
/// points to.
struct Argument {
  union {
    void* handle;
    int64_t wide;
    int32_t narrow;
  };
  size_t size;

  const void* bytes() const { return size > sizeof wide ? handle : static_cast<const void*>(this); }
};

/// A FaultRecord is where kernels report bad data: a tag, which is 0 until one does, and a number.
using FaultRecord = std::array<int64_t, 2>;

/// A Recording holds some launches, with their arguments, for queueing them at once.
class Recording {
 public:
  virtual ~Recording() = default;
};

/// Work is done in the order in which it is queued. One thread at a time uses a queue.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Returns kStagingBytes of host memory that the device reads and writes quickly. There are two
  /// such stages, so that the host can fill or empty one while the device is at the other.
  virtual std::byte* stage(int which) = 0;
  /// Notes that the work so far is all that uses a stage.
  virtual void leave_stage(int which) = 0;
  /// Waits at least for the work before the stage was last left.
  virtual void wait_for_stage(int which) = 0;
  // The host's side of these two lies in a stage.
  virtual void write(Address target, const void* source, size_t bytes) = 0;
  virtual void read(void* target, Address source, size_t bytes) = 0;
  virtual void launch(const Program& program, int64_t groups,
                      std::span<const Argument> arguments) = 0;
  virtual void finish() = 0;

  /// Returns the handle of the queue's FaultRecord, for kernels.
  virtual void* fault_record() = 0;
  /// Returns that record and clears it. The queue must have finished.
  virtual FaultRecord take_fault() = 0;

  /// Records what `launch` would queue, and queues nothing. Returns null if the driver cannot.
  virtual std::unique_ptr<Recording> record(FunctionRef<void()> /*launch*/) { return nullptr; }
  virtual void replay(const Recording&) {}
};

constexpr size_t kStagingBytes = size_t{2} << 20;

/// Abilities says what a device and its libraries have, beyond what all have.
struct Abilities {
  bool has_float64 = false;
  /// It takes this many threads to keep the device busy.
  int64_t width = 0;
  /// It compiles the kernels of CUDA's tier; see warps.h.
  bool has_warps = false;
  /// It also compiles what tensor_cores.h has.
  bool has_tensor_cores = false;
  /// A kernel's arguments may take this many bytes.
  size_t argument_bytes = 1024;
  /// It may have routines for epilogues, int8 products and convolutions' gradients.
  bool has_network_libraries = false;
};

/// A Driver serves one device, and is thread-safe. Failures are Errors that say what to do.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Abilities abilities() const = 0;

  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* handle) noexcept = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// `source` is in the language of dialect.h, and defines one kernel.
  virtual std::unique_ptr<Program> compile(const std::string& name, const std::string& source,
                                           const Footprint& footprint) = 0;

  /// `queue` is lent for asking the library.
  virtual Offer offer(const Problem& problem, Queue& queue) = 0;

  // These work as Device's functions of the same names do.
  virtual Address adopt(Address foreign, size_t bytes) = 0;
  virtual Address publish(Address own) const = 0;
  virtual void wait_for_others() = 0;
  virtual Interconnect* interconnect() { return nullptr; }
};

/// No driver survives a fork. `name` is the kind of device.
[[noreturn]] inline void refuse_after_fork(std::string_view name) {
  fail(ErrorCode::kFail,
       "{} was in use before this process was forked, and cannot be used in it; start processes "
       "with 'spawn', or first use the device after the fork",
       name);
}

}  // namespace onward::gpu
