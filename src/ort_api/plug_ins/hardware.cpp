#include "ort_api/plug_ins/hardware.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

struct Vendor {
  uint32_t id;
  std::string_view name;
  /// This is how its x86 CPUs name it.
  std::string_view signature = {};
};

constexpr auto kVendors = std::to_array<Vendor>({{0x1022, "AMD", "AuthenticAMD"},
                                                 {0x8086, "Intel", "GenuineIntel"},
                                                 {0x1002, "AMD"},
                                                 {0x106B, "Apple"},
                                                 {0x10DE, "NVIDIA"},
                                                 {0x13B5, "ARM"},
                                                 {0x1414, "Microsoft"},
                                                 {0x4D4F4351, "Qualcomm"},
                                                 {0x5143, "Qualcomm"}});

uint32_t cpu_vendor_id() {
#ifdef __x86_64__
  unsigned highest = 0;
  std::array<unsigned, 3> words = {};
  __get_cpuid(0, &highest, &words[0], &words[2], &words[1]);
  const std::string_view signature(reinterpret_cast<const char*>(words.data()), sizeof(words));
  const auto* const vendor = std::ranges::find(kVendors, signature, &Vendor::signature);
  if (vendor != kVendors.end()) return vendor->id;
#endif
  return 0;
}

}  // namespace

const std::vector<const OrtHardwareDevice*>& hardware_devices() {
  static const auto* const devices = [] {
    auto* all = new std::vector<const OrtHardwareDevice*>;
    const auto add = [&](const OrtHardwareDevice& found) {
      auto* device = new OrtHardwareDevice(found);
      const auto* const vendor = std::ranges::find(kVendors, device->vendor_id, &Vendor::id);
      if (vendor != kVendors.end()) device->vendor = vendor->name;
      all->push_back(device);
    };
    add({OrtHardwareDeviceType_CPU, cpu_vendor_id()});
    std::ranges::for_each(find_accelerators(), add);
    return all;
  }();
  return *devices;
}

void serve_hardware() {
  using Hardware = OrtHardwareDevice;
  serve<&OrtApi::HardwareDevice_Type>([](const Hardware& device) { return device.type; });
  serve<&OrtApi::HardwareDevice_VendorId>([](const Hardware& device) { return device.vendor_id; });
  serve<&OrtApi::HardwareDevice_Vendor>(
      [](const Hardware& device) { return device.vendor.c_str(); });
  serve<&OrtApi::HardwareDevice_DeviceId>([](const Hardware& device) { return device.device_id; });
  serve<&OrtApi::HardwareDevice_Metadata>([](const Hardware& device) { return &device.metadata; });
  serve<&OrtApi::GetNumHardwareDevices>(
      [](const OrtEnv&, size_t& out) { out = hardware_devices().size(); });
  serve<&OrtApi::GetHardwareDevices>([](const OrtEnv&, const Hardware** out, size_t room) {
    fill_array(hardware_devices(), out, room, "devices");
  });
  serve<&OrtEpApi::CreateHardwareDevice>([](OrtHardwareDeviceType type, uint32_t vendor_id,
                                            uint32_t device_id, const std::string& vendor,
                                            const OrtKeyValuePairs* metadata, Hardware*& out) {
    out = new Hardware{type, vendor_id, device_id, vendor, OrtKeyValuePairs(entries_of(metadata))};
  });
  serve<&OrtEpApi::ReleaseHardwareDevice>([](Hardware* device) { delete device; });
}

}  // namespace onward::ort
