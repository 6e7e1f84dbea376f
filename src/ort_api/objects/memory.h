// onnxruntime's descriptions of memory, and its allocators.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/memory/device.h"
#include "ort_api/abi/types.h"

namespace onward::ort {

struct OrtMemoryDevice {
  OrtMemoryInfoDeviceType type = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType memory = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
  int32_t id = 0;

  bool operator==(const OrtMemoryDevice&) const = default;
  bool is_host_readable() const {
    return type == OrtMemoryInfoDeviceType_CPU || memory == OrtDeviceMemoryType_HOST_ACCESSIBLE;
  }
};

/// By default it describes the host's memory.
struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator = OrtDeviceAllocator;
  OrtMemType use = OrtMemTypeDefault;
  OrtMemoryDevice device = {};

  bool operator==(const OrtMemoryInfo&) const = default;
};

/// A plug-in's device describes its memory itself.
class DescribedDevice : public Device {
 public:
  explicit DescribedDevice(OrtMemoryInfo info) : info_(std::move(info)) {}

  const OrtMemoryInfo& memory_info() const { return info_; }
  std::string_view name() const override { return info_.name; }
  int index() const override { return info_.device.id; }
  Address adopt(Address foreign, size_t) override { return foreign; }

 private:
  OrtMemoryInfo info_;
};

OrtMemoryInfo memory_info_of(const Device& device);
/// Throws if no provider here has such memory.
std::shared_ptr<Device> device_of(const OrtMemoryInfo& info);
/// Has `device_of` find a plug-in's device, for as long as that lives.
void offer_device(const std::shared_ptr<DescribedDevice>& device);

/// Returns what programs and plug-ins call this address.
void* pointer_to(const Device& device, Address address);

/// This allocator of the host's memory lasts as long as the process.
OrtAllocator& default_allocator();
/// `ReleaseAllocator` releases the result.
OrtAllocator* new_allocator(const OrtMemoryInfo& info, std::shared_ptr<Device> device);
/// Returns the device of one of those, or null for an allocator that is not Onward's.
std::shared_ptr<Device> own_device(const OrtAllocator& allocator);

/// Throws if the allocator has no room. The result is null only for 0 bytes.
void* allocate(OrtAllocator& allocator, size_t bytes);

// The caller frees what these return, with the same allocator. An empty array is null.

template <class T>
T* copy_array(OrtAllocator& allocator, std::span<const T> items) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
  auto* copy = static_cast<T*>(allocate(allocator, items.size() * sizeof(T)));
  std::copy(items.begin(), items.end(), copy);
  return copy;
}
char* copy_string(OrtAllocator& allocator, const std::string& string);
char** copy_strings(OrtAllocator& allocator, std::span<const std::string> strings);

}  // namespace onward::ort
