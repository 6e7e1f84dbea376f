#include "providers/dml/windows/direct3d.h"

#include "base/error.h"

namespace onward::dml {
namespace {

std::string describe(HRESULT result) {
  switch (result) {
    case DXGI_ERROR_DEVICE_HUNG:
      return "it hung, or took longer than Windows allows";
    case DXGI_ERROR_DEVICE_REMOVED:
      return "it was unplugged, or its driver was replaced";
    case DXGI_ERROR_DEVICE_RESET:
      return "it was reset";
    case DXGI_ERROR_DRIVER_INTERNAL_ERROR:
      return "its driver failed";
    default:
      return os::describe(static_cast<DWORD>(result));
  }
}

}  // namespace

Direct3d::Direct3d(ComPtr<ID3D12Device> device, CreateDevice* create) : device_(std::move(device)) {
  check(create(device_.Get(), 0, IDMLDevice::kId, reinterpret_cast<void**>(dml_.GetAddressOf())),
        "starting DirectML");
}

void Direct3d::require_present() const {
  HRESULT reason = device_->GetDeviceRemovedReason();
  if (SUCCEEDED(reason) && dml_) reason = dml_->GetDeviceRemovedReason();
  if (SUCCEEDED(reason)) return;
  fail(ErrorCode::kFail,
       "the GPU was removed from this process ({:#x}: {}); start the program again, and if this "
       "repeats, use smaller inputs or update the driver",
       static_cast<uint32_t>(reason), describe(reason));
}

void Direct3d::check(HRESULT result, std::string_view what) const {
  if (SUCCEEDED(result)) return;
  require_present();
  fail(ErrorCode::kFail, "{} failed with {:#x} ({}); {}", what, static_cast<uint32_t>(result),
       describe(result),
       result == E_OUTOFMEMORY
           ? "the GPU is out of memory; use smaller inputs, or close other programs that use it"
           : "update the GPU's driver, or use another provider");
}

ComPtr<ID3D12Resource> Direct3d::try_buffer(uint64_t bytes, D3D12_HEAP_TYPE heap) const {
  const D3D12_HEAP_PROPERTIES properties = {.Type = heap};
  const D3D12_RESOURCE_DESC description = {.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER,
                                           .Width = bytes,
                                           .Height = 1,
                                           .DepthOrArraySize = 1,
                                           .MipLevels = 1,
                                           .SampleDesc = {1, 0},
                                           .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
                                           .Flags = heap == D3D12_HEAP_TYPE_DEFAULT
                                                        ? D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS
                                                        : D3D12_RESOURCE_FLAG_NONE};
  const D3D12_RESOURCE_STATES state =
      heap == D3D12_HEAP_TYPE_UPLOAD     ? D3D12_RESOURCE_STATE_GENERIC_READ
      : heap == D3D12_HEAP_TYPE_READBACK ? D3D12_RESOURCE_STATE_COPY_DEST
                                         : D3D12_RESOURCE_STATE_COMMON;
  ComPtr<ID3D12Resource> resource;
  const HRESULT result =
      device_->CreateCommittedResource(&properties, D3D12_HEAP_FLAG_NONE, &description, state,
                                       nullptr, IID_PPV_ARGS(resource.GetAddressOf()));
  if (result != E_OUTOFMEMORY) check(result, text("allocating {} bytes", bytes));
  return resource;
}

ComPtr<ID3D12Resource> Direct3d::buffer(uint64_t bytes, D3D12_HEAP_TYPE heap) const {
  ComPtr<ID3D12Resource> resource = try_buffer(bytes, heap);
  if (!resource) check(E_OUTOFMEMORY, text("allocating {} bytes", bytes));
  return resource;
}

}  // namespace onward::dml
