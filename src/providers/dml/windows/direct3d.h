// A Direct3D device, and what is done with it in more than one place.
#pragma once

#include "providers/dml/windows/interfaces.h"

namespace onward::dml {

class Direct3d {
 public:
  Direct3d(ComPtr<ID3D12Device> device, CreateDevice* create);

  ID3D12Device* operator->() const { return device_.Get(); }
  IDMLDevice& dml() const { return *dml_.Get(); }

  /// Throws if it is a failure. `what` is as in "compiling an operator".
  void check(HRESULT result, std::string_view what) const;
  /// Throws if Windows or DirectML has given the device up.
  void require_present() const;

  /// A buffer in the default heap is for operators. Returns null if memory is short.
  ComPtr<ID3D12Resource> try_buffer(uint64_t bytes,
                                    D3D12_HEAP_TYPE heap = D3D12_HEAP_TYPE_DEFAULT) const;
  ComPtr<ID3D12Resource> buffer(uint64_t bytes,
                                D3D12_HEAP_TYPE heap = D3D12_HEAP_TYPE_DEFAULT) const;

  /// Calls one of DirectML's methods that make an object.
  template <class Interface, class... Parameters, class... Args>
  ComPtr<Interface> make(std::string_view what,
                         HRESULT (STDMETHODCALLTYPE IDMLDevice::*method)(Parameters...),
                         Args... arguments) const {
    ComPtr<Interface> made;
    check((dml().*method)(arguments..., Interface::kId,
                          reinterpret_cast<void**>(made.GetAddressOf())),
          what);
    return made;
  }

 private:
  ComPtr<ID3D12Device> device_;
  ComPtr<IDMLDevice> dml_;
};

}  // namespace onward::dml
