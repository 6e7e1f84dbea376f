#include <dxgi.h>

#include "base/system/path.h"
#include "base/system/shared_library.h"
#include "ort_api/plug_ins/hardware.h"

namespace onward::ort {

std::vector<OrtHardwareDevice> find_accelerators() {
  std::string reason;
  const auto dxgi = SharedLibrary::from_system("dxgi.dll", reason);
  auto* const create =
      dxgi ? dxgi->find<decltype(CreateDXGIFactory1)>("CreateDXGIFactory1") : nullptr;
  IDXGIFactory1* factory = nullptr;
  if (create == nullptr || FAILED(create(IID_PPV_ARGS(&factory)))) return {};
  std::vector<OrtHardwareDevice> devices;
  IDXGIAdapter1* adapter = nullptr;
  for (UINT i = 0; SUCCEEDED(factory->EnumAdapters1(i, &adapter)); ++i) {
    DXGI_ADAPTER_DESC1 about = {};
    const bool is_real =
        SUCCEEDED(adapter->GetDesc1(&about)) && (about.Flags & DXGI_ADAPTER_FLAG_SOFTWARE) == 0;
    adapter->Release();
    if (!is_real) continue;
    const uint64_t luid =
        static_cast<uint64_t>(about.AdapterLuid.HighPart) << 32 | about.AdapterLuid.LowPart;
    devices.push_back({OrtHardwareDeviceType_GPU, about.VendorId, about.DeviceId, "",
                       OrtKeyValuePairs(Entries{{"Description", to_utf8(about.Description)},
                                                {"DxgiAdapterNumber", std::to_string(i)},
                                                {"LUID", std::to_string(luid)}})});
  }
  factory->Release();
  return devices;
}

}  // namespace onward::ort
