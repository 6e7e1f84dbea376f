// The machine's processors, from which each plug-in picks those that it can use.
#pragma once

#include <vector>

#include "ort_api/abi/types.h"
#include "ort_api/objects/key_values.h"

namespace onward::ort {

struct OrtHardwareDevice {
  OrtHardwareDeviceType type;
  /// These two are as on the PCI bus, or 0 if they are unknown.
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;
  std::string vendor = {};
  OrtKeyValuePairs metadata = OrtKeyValuePairs();
};

/// Lists the CPU, and then the GPUs and NPUs. It starts no driver.
const std::vector<const OrtHardwareDevice*>& hardware_devices();

/// Asks the operating system for the GPUs and NPUs. Their vendors' names are left empty.
std::vector<OrtHardwareDevice> find_accelerators();

}  // namespace onward::ort
