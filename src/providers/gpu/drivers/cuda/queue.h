// A device's context, and a stream in it.
#pragma once

#include <shared_mutex>

#include "providers/gpu/device/driver.h"
#include "providers/gpu/drivers/cuda/api.h"

namespace onward::gpu::cuda {

/// A Context is a device's primary context, which other libraries in the process share.
struct Context {
  const Api& api;
  Handle handle;
  /// Nothing may wait for the whole context while a stream is being captured, so a capture shares
  /// this lock and such a wait takes it alone.
  std::shared_ptr<std::shared_mutex> captures = std::make_shared<std::shared_mutex>();
};

/// Makes the context current for a while. The thread's own is restored, since it may be PyTorch's,
/// on another device.
class Current {
 public:
  explicit Current(const Context& context) : api_(context.api) {
    ONWARD_CUDA_CALL(api_, cuCtxPushCurrent_v2, context.handle);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    Handle popped = nullptr;
    api_.cuCtxPopCurrent_v2(&popped);
  }

 private:
  const Api& api_;
};

inline Pointer pointer_of(Address address) {
  return reinterpret_cast<uintptr_t>(address.handle) + address.offset;
}
/// Returns the address as the libraries take it.
inline void* data_of(Address address) { return reinterpret_cast<void*>(pointer_of(address)); }

/// A library's scratch memory wants this alignment, which is more than a plan gives.
constexpr size_t kWorkspaceAlignment = 256;
inline size_t with_room_to_align(size_t bytes) {
  return bytes > 0 ? bytes + kWorkspaceAlignment : 0;
}
inline void* workspace_in(Address scratch, size_t bytes) {
  return bytes > 0 ? data_of(scratch + -pointer_of(scratch) % kWorkspaceAlignment) : nullptr;
}

struct CudaProgram final : Program {
  Handle function = nullptr;
  Footprint footprint;
};

/// An Owned is an object of the driver's, which is destroyed in its context.
using Owned = std::shared_ptr<void>;

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(const Context& context);

  std::byte* stage(int which) override {
    return static_cast<std::byte*>(pinned_.get()) + which * kStagingBytes;
  }
  void leave_stage(int which) override;
  void wait_for_stage(int which) override;
  void write(Address target, const void* source, size_t bytes) override;
  void read(void* target, Address source, size_t bytes) override;
  void launch(const Program& program, int64_t groups, std::span<const Argument> arguments) override;
  void finish() override;

  /// Kernels write it straight into the host's memory, so reading it takes no copy.
  void* fault_record() override { return stage(2); }
  FaultRecord take_fault() override {
    return std::exchange(*static_cast<FaultRecord*>(fault_record()), {});
  }

  std::unique_ptr<Recording> record(FunctionRef<void()> launch) override;
  void replay(const Recording& recording) override;

  /// Returns the stream that work goes on, which is another one during `record`.
  Handle stream() const { return (is_recording_ ? capturing_stream_ : stream_).get(); }
  /// Returns a cuDNN handle that works on that stream. A handle serves one thread at a time, so
  /// each queue makes its own. The context must be current.
  Handle cudnn();

 private:
  Context context_;
  /// It holds the two stages, and then the fault record.
  Owned pinned_;
  Owned stream_;
  /// While a blocking stream is captured, no thread may use the default stream. So this one is
  /// captured in its place.
  Owned capturing_stream_;
  bool is_recording_ = false;
  std::array<Owned, 2> stage_events_;
  Owned cudnn_;
  Handle cudnn_stream_ = nullptr;
  std::vector<void*> parameters_;
};

}  // namespace onward::gpu::cuda
