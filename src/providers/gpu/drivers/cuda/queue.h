// A device's context, and a stream in it.
#pragma once

#include "providers/gpu/device/driver.h"
#include "providers/gpu/drivers/cuda/api.h"

namespace onward::gpu::cuda {

/// A Context is a device's primary context, which other libraries in the process share.
struct Context {
  const Api& api;
  Handle handle;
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
};

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(const Context& context);
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override;

  std::span<std::byte> staging() override {
    return {static_cast<std::byte*>(staging_), kStagingBytes};
  }
  void write(Address target, const void* source, size_t bytes) override;
  void read(void* target, Address source, size_t bytes) override;
  void launch(const Program& program, int64_t groups, std::span<const Argument> arguments) override;
  void finish() override;

  Handle stream() const { return stream_; }
  /// A cuDNN handle serves one thread at a time, so each queue makes its own. The context must be
  /// current.
  Handle cudnn();

 private:
  Context context_;
  Handle stream_ = nullptr;
  void* staging_ = nullptr;
  Handle cudnn_ = nullptr;
  std::vector<void*> parameters_;
};

}  // namespace onward::gpu::cuda
