#pragma once

#include "providers/gpu/drivers/cuda/nccl.h"

namespace onward::gpu::cuda {

/// This compute capability is the first with tensor cores.
constexpr int kVolta = 70;
/// CUDA 13 and cuDNN 9.11 dropped the GPUs before this compute capability.
constexpr int kTuring = 75;
/// This is the first with TF32 and bfloat16.
constexpr int kAmpere = 80;

struct DeviceFacts {
  int ordinal;
  /// This is the driver's own number for the GPU.
  int handle;
  /// The compute capability is written as one number, such as 86.
  int capability;
  int multiprocessors;
  /// NVRTC compiles for this target. It is 0 if NVRTC has none for the GPU.
  int target = 0;
  /// Says why cuDNN cannot be used on this GPU, and the remedy. It is empty if cuDNN can.
  std::string cudnn_trouble = {};
  /// This is the version of CUDA that both the driver and NVRTC have, such as 12040.
  int version = 0;
};

class CudaDriver final : public Driver {
 public:
  /// `api` must outlive it.
  CudaDriver(const Api& api, DeviceFacts facts);

  Abilities abilities() const override;

  void* allocate(size_t bytes) override;
  void free(void* handle) noexcept override;
  std::unique_ptr<Queue> create_queue() override { return std::make_unique<CudaQueue>(context_); }
  std::unique_ptr<Program> compile(const std::string& name, const std::string& source,
                                   const Footprint& footprint) override;
  Offer offer(const Problem& problem, Queue& queue) override;

  Address adopt(Address foreign, size_t bytes) override;
  Address publish(Address own) const override { return {data_of(own)}; }
  void wait_for_others() override;
  Interconnect* interconnect() override { return &nccl_; }
  /// Waits for a stream of the user's.
  void wait_for(Handle stream);

 private:
  Handle cublas();

  DeviceFacts facts_;
  Context context_;
  Nccl nccl_{context_};
  std::mutex cublas_mutex_;
  /// The first product makes this handle. All threads share it.
  Handle cublas_ = nullptr;
};

}  // namespace onward::gpu::cuda
