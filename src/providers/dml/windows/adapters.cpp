// Finding DirectML, and the GPUs that it can use.

#include "providers/dml/windows/engine.h"
// That must come first.
#include <dxgi.h>

#include "base/error.h"
#include "base/system/shared_library.h"

namespace onward::dml {
namespace {

namespace fs = std::filesystem;

/// Takes the file from the first folder that has it. Windows' own search would include the
/// program's folder.
template <class Function>
Function* load(const char* file, const char* symbol, const std::vector<fs::path>& folders,
               std::vector<std::string>& libraries, const char* remedy) {
  auto library = SharedLibrary::search({.file = file, .only_folders = folders, .remedy = remedy});
  Function* function = nullptr;
  library.bind(function, symbol);
  libraries.push_back(library.path());
  return function;
}

}  // namespace

std::vector<Adapter> find_adapters(std::vector<std::string>& libraries) {
  const fs::path system = os::system_folder();
  const char* remedy = "use Windows 10 or later";
  const auto create_dml = load<CreateDevice>("DirectML.dll", "DMLCreateDevice",
                                             {os::own_binary().parent_path(), system}, libraries,
                                             "use Windows 11, or put DirectML.dll from Microsoft's "
                                             "redistributable package in the first of those");
  const auto create_factory = load<HRESULT WINAPI(REFIID, void**)>("dxgi.dll", "CreateDXGIFactory1",
                                                                   {system}, libraries, remedy);
  const auto create_device = load<std::remove_pointer_t<PFN_D3D12_CREATE_DEVICE>>(
      "d3d12.dll", "D3D12CreateDevice", {system}, libraries, remedy);

  std::vector<Adapter> adapters;
  ComPtr<IDXGIFactory1> factory;
  create_factory(IID_PPV_ARGS(factory.GetAddressOf()));
  ComPtr<IDXGIAdapter1> adapter;
  for (UINT i = 0;
       factory && SUCCEEDED(factory->EnumAdapters1(i, adapter.ReleaseAndGetAddressOf())); ++i) {
    DXGI_ADAPTER_DESC1 facts = {};
    // With no place for the device, it only asks.
    if (FAILED(adapter->GetDesc1(&facts)) ||
        FAILED(
            create_device(adapter.Get(), D3D_FEATURE_LEVEL_11_0, __uuidof(ID3D12Device), nullptr)))
      continue;
    const std::string name = os::narrow(facts.Description);
    const bool has_software_flag = (facts.Flags & DXGI_ADAPTER_FLAG_SOFTWARE) != 0;
    adapters.push_back(
        {name, facts.VendorId, facts.DeviceId, has_software_flag, facts.DedicatedVideoMemory, [=] {
           ComPtr<ID3D12Device> device;
           const HRESULT result = create_device(adapter.Get(), D3D_FEATURE_LEVEL_11_0,
                                                IID_PPV_ARGS(device.GetAddressOf()));
           if (FAILED(result)) {
             fail(ErrorCode::kFail, "cannot open {}: {}; update its driver", name,
                  os::describe(static_cast<DWORD>(result)));
           }
           return make_engine({device, create_dml});
         }});
  }
  return adapters;
}

}  // namespace onward::dml
