#include <filesystem>
#include <fstream>
#include <set>

#include "ort_api/plug_ins/hardware.h"

namespace onward::ort {

std::vector<OrtHardwareDevice> find_accelerators() {
  namespace fs = std::filesystem;
  const auto number_in = [](const fs::path& file) {
    uint32_t number = 0;
    std::ifstream(file) >> std::hex >> number;
    return number;
  };
  const auto list = [](const char* folder) {
    std::error_code ignored;
    return std::set<fs::path>(fs::directory_iterator(folder, ignored), fs::directory_iterator());
  };
  std::vector<OrtHardwareDevice> devices;
  const auto add = [&](OrtHardwareDeviceType type, const fs::path& folder, Entries metadata) {
    devices.push_back({type, number_in(folder / "vendor"), number_in(folder / "device"), "",
                       OrtKeyValuePairs(std::move(metadata))});
  };
  // A GPU for computing alone may have no entry for drawing, so the bus is asked first.
  constexpr uint32_t kDisplayClass = 3;
  for (const fs::path& folder : list("/sys/bus/pci/devices")) {
    if (number_in(folder / "class") >> 16 == kDisplayClass)
      add(OrtHardwareDeviceType_GPU, folder, {{"pci_bus_id", folder.filename()}});
  }
  const bool has_gpu_on_bus = !devices.empty();
  for (const fs::path& folder : list("/sys/class/drm")) {
    if (!has_gpu_on_bus && folder.filename().string().starts_with("renderD"))
      add(OrtHardwareDeviceType_GPU, folder / "device", {});
  }
  for (const fs::path& folder : list("/sys/class/accel"))
    add(OrtHardwareDeviceType_NPU, folder / "device", {});
  return devices;
}

}  // namespace onward::ort
