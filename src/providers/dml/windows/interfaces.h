// DirectML's COM interfaces, as far as they are used, after Microsoft's reference.
#pragma once

#include "base/system/win32.h"
// That must come first. With the next, MinGW returns a struct as Microsoft's compiler does.
#define WIDL_EXPLICIT_AGGREGATE_RETURNS
#include <d3d12.h>
#include <wrl/client.h>

#include "providers/dml/device/api.h"

namespace onward::dml {

using Microsoft::WRL::ComPtr;

enum class BindingType : int32_t { kNone, kBuffer, kBufferArray };
enum class ExecutionFlags : int32_t { kNone, kDisableMetacommands = 2 };
enum class Feature : int32_t { kDataTypeSupport, kFeatureLevels };

struct IDMLDispatchable;

struct BindingDesc {
  BindingType Type;
  const void* Desc;
};

struct BufferBinding {
  ID3D12Resource* Buffer;
  uint64_t Offset;
  uint64_t SizeInBytes;
};

struct BufferArrayBinding {
  uint32_t BindingCount;
  const BufferBinding* Bindings;
};

struct BindingProperties {
  uint32_t RequiredDescriptorCount;
  uint64_t TemporaryResourceSize;
  uint64_t PersistentResourceSize;
};

struct BindingTableDesc {
  IDMLDispatchable* Dispatchable;
  D3D12_CPU_DESCRIPTOR_HANDLE CPUDescriptorHandle;
  D3D12_GPU_DESCRIPTOR_HANDLE GPUDescriptorHandle;
  uint32_t SizeInDescriptors;
};

struct FeatureLevelsQuery {
  uint32_t RequestedFeatureLevelCount;
  const FeatureLevel* RequestedFeatureLevels;
};

// clang-format off
struct IDMLObject : IUnknown {
  virtual HRESULT STDMETHODCALLTYPE GetPrivateData(REFGUID, UINT*, void*) = 0;
  virtual HRESULT STDMETHODCALLTYPE SetPrivateData(REFGUID, UINT, const void*) = 0;
  virtual HRESULT STDMETHODCALLTYPE SetPrivateDataInterface(REFGUID, IUnknown*) = 0;
  virtual HRESULT STDMETHODCALLTYPE SetName(PCWSTR) = 0;
};

struct IDMLDeviceChild : IDMLObject {
  virtual HRESULT STDMETHODCALLTYPE GetDevice(REFIID, void**) = 0;
};

struct IDMLOperator : IDMLDeviceChild {
  static constexpr GUID kId = {0x26caae7a, 0x3081, 0x4633, {0x95, 0x81, 0x22, 0x6f, 0xbe, 0x57, 0x69, 0x5d}};
};

struct IDMLDispatchable : IDMLDeviceChild {
  /// It returns the struct. MinGW would pass the hidden pointer before `this`, and not after it.
  virtual BindingProperties* STDMETHODCALLTYPE GetBindingProperties(BindingProperties* result) = 0;
};

struct IDMLCompiledOperator : IDMLDispatchable {
  static constexpr GUID kId = {0x6b15e56a, 0xbf5c, 0x4902, {0x92, 0xd8, 0xda, 0x3a, 0x65, 0x0a, 0xfe, 0xa4}};
};

struct IDMLOperatorInitializer : IDMLDispatchable {
  static constexpr GUID kId = {0x427c1113, 0x435c, 0x469c, {0x86, 0x76, 0x4d, 0x5d, 0xd0, 0x72, 0xf8, 0x13}};
};

struct IDMLBindingTable : IDMLDeviceChild {
  static constexpr GUID kId = {0x29c687dc, 0xde74, 0x4e3b, {0xab, 0x00, 0x11, 0x68, 0xf2, 0xfc, 0x3c, 0xfc}};
  virtual void STDMETHODCALLTYPE BindInputs(UINT, const BindingDesc*) = 0;
  virtual void STDMETHODCALLTYPE BindOutputs(UINT, const BindingDesc*) = 0;
  virtual void STDMETHODCALLTYPE BindTemporaryResource(const BindingDesc*) = 0;
  virtual void STDMETHODCALLTYPE BindPersistentResource(const BindingDesc*) = 0;
  virtual HRESULT STDMETHODCALLTYPE Reset(const BindingTableDesc*) = 0;
};

struct IDMLCommandRecorder : IDMLDeviceChild {
  static constexpr GUID kId = {0xe6857a76, 0x2e3e, 0x4fdd, {0xbf, 0xf4, 0x5d, 0x2b, 0xa1, 0x0f, 0xb4, 0x53}};
  virtual void STDMETHODCALLTYPE RecordDispatch(ID3D12CommandList*, IDMLDispatchable*, IDMLBindingTable*) = 0;
};

struct IDMLDevice : IDMLObject {
  static constexpr GUID kId = {0x6dbd6437, 0x96fd, 0x423f, {0xa9, 0x8c, 0xae, 0x5e, 0x7c, 0x2a, 0x57, 0x3f}};
  virtual HRESULT STDMETHODCALLTYPE CheckFeatureSupport(Feature, UINT, const void*, UINT, void*) = 0;
  virtual HRESULT STDMETHODCALLTYPE CreateOperator(const OperatorDesc*, REFIID, void**) = 0;
  virtual HRESULT STDMETHODCALLTYPE CompileOperator(IDMLOperator*, ExecutionFlags, REFIID, void**) = 0;
  virtual HRESULT STDMETHODCALLTYPE CreateOperatorInitializer(UINT, IDMLCompiledOperator* const*, REFIID, void**) = 0;
  virtual HRESULT STDMETHODCALLTYPE CreateCommandRecorder(REFIID, void**) = 0;
  virtual HRESULT STDMETHODCALLTYPE CreateBindingTable(const BindingTableDesc*, REFIID, void**) = 0;
  virtual HRESULT STDMETHODCALLTYPE Evict(UINT, IDMLDeviceChild* const*) = 0;
  virtual HRESULT STDMETHODCALLTYPE MakeResident(UINT, IDMLDeviceChild* const*) = 0;
  virtual HRESULT STDMETHODCALLTYPE GetDeviceRemovedReason() = 0;
};
// clang-format on

/// This is the type of DMLCreateDevice. The flags are 0.
using CreateDevice = HRESULT WINAPI(ID3D12Device*, int32_t flags, REFIID, void**);

}  // namespace onward::dml
