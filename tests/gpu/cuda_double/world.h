// A test double of NVIDIA's driver, NVRTC, cuBLASLt, cuDNN and NCCL, after their documentation. It
// gives right results, as late as a real stream could, and aborts at the first misuse.
//
// | Variable | |
// |---|---|
// | DOUBLE_NVRTC | The real NVRTC, which compiles each kernel too |
// | DOUBLE_FOLDER | Where kernels are built and logged, cuDNN's graphs are logged, and ranks meet |
// | DOUBLE_DEVICES | Compute capabilities; "80 90" by default |
// | DOUBLE_DRIVER | The driver's version; 13000 by default |
// | DOUBLE_CUDNN | cuDNN's version; 91900 by default |
// | DOUBLE_CUDNN_CUDA | The version of CUDA that cuDNN is for; 13000 by default |
// | DOUBLE_CUDNN_WORKSPACE | The bytes of scratch memory that an engine needs; 3000 by default |
// | DOUBLE_CUDNN_LACKS | Kinds of operation, by number, for which cuDNN is to have no engine |
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "base/function_ref.h"
#include "base/numbers/dtype.h"
#include "base/shape.h"
#include "providers/gpu/drivers/cuda/api.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace onward::gpu::cuda::fake {

[[noreturn]] void misuse(const std::string& message);
inline void expect(bool condition, const char* message) {
  if (!condition) misuse(message);
}
std::string setting(const char* variable, const char* otherwise = nullptr);

struct Gpu {
  int ordinal;
  int capability;
  bool is_retained = false;
  /// After a kernel has failed, every call in its context does.
  Result sticky = Result::kSuccess;
};

struct Allocation {
  Gpu* gpu;
  size_t bytes;
  /// It has a margin on either side, which must stay as it was.
  std::vector<std::byte> memory;
  std::byte* start;
  /// This much queued work names the allocation.
  int pending = 0;
};

struct Work {
  std::vector<Allocation*> touched = {};
  std::function<void()> run = {};
  /// For work that waits for other ranks, these hold their communicator, and whether they have
  /// come.
  Handle communicator = nullptr;
  std::function<bool()> can_start = {};

  /// Returns the host's view of some bytes of the current context's.
  std::byte* use(Pointer pointer, size_t bytes);
  std::byte* use(const void* pointer, size_t bytes) {
    return use(reinterpret_cast<Pointer>(pointer), bytes);
  }
};

/// A Step makes its Work when it is queued, which in a graph is at each launch. So the memory that
/// it names is checked each time.
using Step = std::function<Work()>;

struct FakeStream {
  Gpu* gpu;
  bool is_blocking;
  std::deque<Work> queue = {};
  /// While the stream is being captured, this takes its work.
  std::optional<std::vector<Step>> capture = {};

  void submit(Step step) {
    capture ? capture->push_back(std::move(step)) : queue.push_back(step());
  }

  /// Does the queued work, but without `waits` stops at any that needs ranks who have not come.
  void drain(bool waits = true);
  void do_next();
};

struct World {
  World();

  /// Returns the GPU of the thread's context, which it must have.
  Gpu& current();
  /// It must be of the current context.
  FakeStream& stream(Handle handle);
  /// Returns null if there is none.
  Allocation* allocation_at(Pointer pointer);
  bool is_pinned(const void* start, size_t bytes) const;

  std::recursive_mutex mutex;
  /// This is the process that called cuInit, if any has. The driver works in no other.
  int64_t owner = 0;
  std::vector<Gpu> gpus;
  std::map<Pointer, Allocation> allocations;
  std::map<const std::byte*, size_t> pinned;
  std::set<FakeStream*> streams;
  std::map<std::string, int64_t> counts;
  /// Says, for each function, how many calls succeed first, how many then fail, and with what.
  std::map<std::string, std::tuple<int64_t, int64_t, int>> injected;
};

World& world();
std::vector<Gpu*>& context_stack();

/// Counts a call, and gives the error that a test has asked for, or 0.
int begin_call(const char* function);

/// Starts each function of an API.
#define CALL(Status)                         \
  const std::lock_guard lock(world().mutex); \
  if (const int error = begin_call(__func__)) return static_cast<Status>(error)

/// Descriptors are counted as "objects", so that a leak shows.
template <class T>
Handle make_object(T value) {
  ++world().counts["objects"];
  return new T(std::move(value));
}
template <class T, class Status>
Status destroy_object(Handle handle) {
  const std::lock_guard lock(world().mutex);
  --world().counts["objects"];
  delete static_cast<T*>(handle);
  return Status::kSuccess;
}

// What follows serves the doubles of cuBLASLt and cuDNN.
template <class T>
T& as(Handle handle) {
  return *static_cast<T*>(handle);
}
/// The double takes no factors but one and zero.
void expect_one_and_zero(DType dtype, const void* alpha, const void* beta);
double load(DType dtype, const std::byte* data, int64_t index);
void store(DType dtype, std::byte* data, int64_t index, double value);
/// Loads the numbers in these bytes, and keeps this many bits of each one's fraction.
std::vector<double> load_all(DType dtype, const std::byte* data, size_t bytes, int bits);
/// Checks a library's scratch memory, and fills it with rubbish.
void use_workspace(Work& work, const void* workspace, size_t given, size_t needed);

}  // namespace onward::gpu::cuda::fake
