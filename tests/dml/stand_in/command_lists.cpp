#include "command_lists.h"

#include <cstring>
#include <map>
#include <utility>

#include "../interpreter/view.h"

namespace onward::dml::stand_in {
namespace {

using interpreter::expect;

/// Holds what the provider's list has recorded since it was last closed. Wine checks none of this.
struct Recorded {
  std::map<ID3D12Resource*, D3D12_RESOURCE_STATES> states;
  ID3D12DescriptorHeap* heap = nullptr;
  bool lacks_barrier = false;
  const char* fault = nullptr;

  D3D12_RESOURCE_STATES state_of(ID3D12Resource* buffer) { return states[buffer]; }
} recorded;
bool is_own_call = false;

using List = ID3D12GraphicsCommandList;

/// Puts `hook` in a slot of the table that all command lists share, and returns what was there.
template <class Function>
Function* replace(List& list, size_t slot, Function* hook) {
  Function** entry = *reinterpret_cast<Function***>(&list) + slot;
  DWORD protection = 0;
  VirtualProtect(entry, sizeof *entry, PAGE_READWRITE, &protection);
  return std::exchange(*entry, hook);
}

HRESULT (*real_close)(List*);
HRESULT close(List* list) {
  if (!is_own_call) recorded = {.fault = recorded.fault};
  return real_close(list);
}

void (*real_copy)(List*, ID3D12Resource*, UINT64, ID3D12Resource*, UINT64, UINT64);
void copy_region(List* list, ID3D12Resource* target, UINT64 at, ID3D12Resource* source, UINT64 from,
                 UINT64 bytes) {
  for (const auto& [buffer, offset, state] :
       {std::tuple(target, at, D3D12_RESOURCE_STATE_COPY_DEST),
        std::tuple(source, from, D3D12_RESOURCE_STATE_COPY_SOURCE)}) {
    const D3D12_RESOURCE_DESC facts = buffer->GetDesc();
    if (offset + bytes > facts.Width) recorded.fault = "a copy goes past the end of a buffer";
    if (!is_own_call && facts.Flags != D3D12_RESOURCE_FLAG_NONE &&
        recorded.state_of(buffer) != state)
      recorded.fault = "a buffer is not in the state for a copy";
  }
  real_copy(list, target, at, source, from, bytes);
}

void (*real_barrier)(List*, UINT, const D3D12_RESOURCE_BARRIER*);
void barrier(List* list, UINT count, const D3D12_RESOURCE_BARRIER* barriers) {
  for (const D3D12_RESOURCE_BARRIER* each = barriers; !is_own_call && each != barriers + count;
       ++each) {
    if (each->Type == D3D12_RESOURCE_BARRIER_TYPE_UAV) {
      recorded.lacks_barrier = false;
    } else if (std::exchange(recorded.states[each->Transition.pResource],
                             each->Transition.StateAfter) != each->Transition.StateBefore) {
      recorded.fault = "a transition starts from the wrong state";
    }
  }
  real_barrier(list, count, barriers);
}

void set_heaps(List*, UINT count, ID3D12DescriptorHeap* const* heaps) {
  recorded.heap = count > 0 ? heaps[0] : nullptr;
}

void succeed(HRESULT result) { expect(SUCCEEDED(result), "a call to Direct3D has failed"); }

}  // namespace

Executor::Executor(ID3D12Device* device) : device_(device) {
  const D3D12_COMMAND_QUEUE_DESC description = {};
  succeed(device->CreateCommandQueue(&description, IID_PPV_ARGS(queue_.GetAddressOf())));
  for (auto* allocator : {allocator_.GetAddressOf(), lent_allocator_.GetAddressOf()})
    succeed(device->CreateCommandAllocator(description.Type, IID_PPV_ARGS(allocator)));
  succeed(device->CreateCommandList(0, description.Type, allocator_.Get(), nullptr,
                                    IID_PPV_ARGS(list_.GetAddressOf())));
  succeed(device->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(fence_.GetAddressOf())));
  if (real_close != nullptr) return;
  real_close = replace(*list_.Get(), 9, close);
  real_copy = replace(*list_.Get(), 15, copy_region);
  real_barrier = replace(*list_.Get(), 26, barrier);
  replace(*list_.Get(), 28, set_heaps);
}

void Executor::check_ready(const std::vector<ID3D12Resource*>& buffers,
                           D3D12_GPU_DESCRIPTOR_HANDLE descriptors, uint32_t count) {
  expect(recorded.fault == nullptr, recorded.fault);
  expect(!std::exchange(recorded.lacks_barrier, true),
         "two dispatches have no barrier between them");
  expect(recorded.heap != nullptr, "the command list has no descriptor heap");
  const D3D12_DESCRIPTOR_HEAP_DESC heap = recorded.heap->GetDesc();
  const uint64_t step = device_->GetDescriptorHandleIncrementSize(heap.Type);
  const uint64_t first =
      (descriptors.ptr - recorded.heap->GetGPUDescriptorHandleForHeapStart().ptr) / step;
  expect(heap.Flags == D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE && first < heap.NumDescriptors &&
             first + count <= heap.NumDescriptors,
         "the binding table's descriptors are not in the list's heap");
  for (ID3D12Resource* buffer : buffers) {
    expect((buffer->GetDesc().Flags & D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS) != 0 &&
               recorded.state_of(buffer) == D3D12_RESOURCE_STATE_UNORDERED_ACCESS,
           "a bound buffer is not in the state for unordered access");
  }
}

// Wine has one Vulkan queue here, so this comes after all that the provider has submitted.
void Executor::run(List& list) {
  is_own_call = true;
  succeed(list.Close());
  is_own_call = false;
  ID3D12CommandList* const lists = &list;
  queue_->ExecuteCommandLists(1, &lists);
  succeed(queue_->Signal(fence_.Get(), ++fence_value_));
  while (fence_->GetCompletedValue() < fence_value_) Sleep(0);
}

void Executor::catch_up(List& list) {
  run(list);
  succeed(list.Reset(lent_allocator_.Get(), nullptr));
}

ComPtr<ID3D12Resource> Executor::staging(uint64_t bytes, D3D12_HEAP_TYPE heap) {
  const D3D12_HEAP_PROPERTIES properties = {.Type = heap};
  const D3D12_RESOURCE_DESC description = {
      D3D12_RESOURCE_DIMENSION_BUFFER, 0, bytes, 1, 1, 1, DXGI_FORMAT_UNKNOWN, {1, 0},
      D3D12_TEXTURE_LAYOUT_ROW_MAJOR};
  const auto state = heap == D3D12_HEAP_TYPE_UPLOAD ? D3D12_RESOURCE_STATE_GENERIC_READ
                                                    : D3D12_RESOURCE_STATE_COPY_DEST;
  ComPtr<ID3D12Resource> buffer;
  succeed(device_->CreateCommittedResource(&properties, D3D12_HEAP_FLAG_NONE, &description, state,
                                           nullptr, IID_PPV_ARGS(buffer.GetAddressOf())));
  return buffer;
}

void Executor::copy(const BufferBinding& binding, ID3D12Resource* staging, bool is_write) {
  if (is_write) {
    real_copy(list_.Get(), binding.Buffer, binding.Offset, staging, 0, binding.SizeInBytes);
  } else {
    real_copy(list_.Get(), staging, 0, binding.Buffer, binding.Offset, binding.SizeInBytes);
  }
  run(*list_.Get());
  succeed(allocator_->Reset());
  succeed(list_->Reset(allocator_.Get(), nullptr));
}

std::vector<std::byte> Executor::read(const BufferBinding& binding) {
  const auto buffer = staging(binding.SizeInBytes, D3D12_HEAP_TYPE_READBACK);
  copy(binding, buffer.Get(), false);
  std::byte* memory = nullptr;
  succeed(buffer->Map(0, nullptr, reinterpret_cast<void**>(&memory)));
  return {memory, memory + binding.SizeInBytes};
}

void Executor::write(const BufferBinding& binding, const std::vector<std::byte>& bytes) {
  const auto buffer = staging(bytes.size(), D3D12_HEAP_TYPE_UPLOAD);
  void* memory = nullptr;
  succeed(buffer->Map(0, nullptr, &memory));
  std::memcpy(memory, bytes.data(), bytes.size());
  buffer->Unmap(0, nullptr);
  copy({binding.Buffer, binding.Offset, bytes.size()}, buffer.Get(), true);
}

}  // namespace onward::dml::stand_in
