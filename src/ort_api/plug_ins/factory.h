// A plug-in's factory, the devices that it offers, and the providers that it makes.
#pragma once

#include "ort_api/kernels/kernel_info.h"
#include "ort_api/objects/options.h"
#include "ort_api/plug_ins/device.h"
#include "ort_api/plug_ins/hardware.h"

namespace onward::ort {

class Factory;

/// This is a provider together with one processor that it can use.
struct OrtEpDevice {
  std::string provider;
  std::string vendor;
  const OrtHardwareDevice* hardware;
  OrtKeyValuePairs metadata = OrtKeyValuePairs();
  /// Holds the provider's default options on this device.
  OrtKeyValuePairs options = OrtKeyValuePairs();
  /// Lists the kinds of memory that its allocators give.
  std::vector<OrtMemoryInfo> memories = {};
  /// This is null for the CPU's provider.
  Factory* factory = nullptr;

  /// Returns null if it has no memory of this type, for tensors that may be written.
  const OrtMemoryInfo* memory(OrtDeviceMemoryType type) const;
};

/// Whatever a factory has made keeps it alive.
class Factory : public std::enable_shared_from_this<Factory> {
 public:
  using Table = std::unique_ptr<OrtEpFactory, std::function<void(OrtEpFactory*)>>;

  explicit Factory(Table table);

  const std::string& name() const { return name_; }
  OrtEpFactory& table() const { return *table_; }
  const std::vector<std::unique_ptr<OrtEpDevice>>& devices() const { return devices_; }

  /// Returns the host's device if the plug-in computes in memory that the host can read. The
  /// provider is null for the memory that sessions share.
  std::shared_ptr<Device> create_device(const OrtEpDevice& device,
                                        const std::shared_ptr<OrtEp>& provider);

 private:
  /// Uses the provider's function, if there is one, and otherwise the factory's. Either may give
  /// null.
  std::shared_ptr<OrtAllocator> create_allocator(const OrtMemoryInfo& memory,
                                                 const std::shared_ptr<OrtEp>& provider);

  Table table_;
  std::string name_;
  std::vector<std::unique_ptr<OrtEpDevice>> devices_;
};

/// An Instance is the plug-in's provider for one session.
struct Instance {
  std::shared_ptr<OrtEp> provider;
  KernelHost host;

  /// The option "device_id" lists indices among the factory's devices, with commas between them.
  /// All others go to the plug-in.
  static Instance create(Factory& factory, ProviderOptions options);
};

}  // namespace onward::ort
