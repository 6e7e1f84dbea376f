// A plug-in's memory, as one of Onward's devices.
#pragma once

#include "ort_api/abi/plug_in_types.h"
#include "ort_api/objects/value.h"

namespace onward::ort {

/// The plug-in's blocks may be handles, such as WebGPU's buffers, to which no offset can be added.
class PlugInDevice final : public DescribedDevice {
 public:
  /// `wait` waits for the work that the plug-in has queued. It may be null.
  PlugInDevice(OrtMemoryInfo info, std::shared_ptr<OrtAllocator> allocator,
               std::shared_ptr<OrtDataTransferImpl> transfer, std::function<void()> wait);

  void* allocate(size_t bytes) override;
  void free(void* handle, size_t bytes) noexcept override;
  std::unique_ptr<Stream> create_stream() override;

 private:
  class Copier;

  std::shared_ptr<OrtAllocator> allocator_;
  std::shared_ptr<OrtDataTransferImpl> transfer_;
  std::function<void()> wait_;
};

}  // namespace onward::ort
