#include "providers/dml/windows/command_queue.h"

#include <utility>

namespace onward::dml {

CommandQueue::CommandQueue(const Direct3d& device)
    : device_(device), event_(CreateEventW(nullptr, FALSE, FALSE, nullptr)) {
  constexpr D3D12_COMMAND_LIST_TYPE kType = D3D12_COMMAND_LIST_TYPE_DIRECT;
  const D3D12_COMMAND_QUEUE_DESC description = {.Type = kType};
  const auto check = [&](HRESULT result) { device.check(result, "making a command queue"); };
  check(event_ ? S_OK : HRESULT_FROM_WIN32(GetLastError()));
  check(device->CreateCommandQueue(&description, IID_PPV_ARGS(queue_.GetAddressOf())));
  check(device->CreateCommandAllocator(kType, IID_PPV_ARGS(allocator_.GetAddressOf())));
  check(device->CreateCommandList(0, kType, allocator_.Get(), nullptr,
                                  IID_PPV_ARGS(list_.GetAddressOf())));
  check(device->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(fence_.GetAddressOf())));
}

// A list may be recorded again while it runs. Only its allocator must wait.
ID3D12GraphicsCommandList& CommandQueue::list() {
  if (!is_recording_)
    device_.check(list_->Reset(allocator_.Get(), nullptr), "starting a command list");
  is_recording_ = true;
  return *list_.Get();
}

void CommandQueue::transition(ID3D12Resource* buffer, D3D12_RESOURCE_STATES state) {
  D3D12_RESOURCE_STATES& current =
      states_.try_emplace(buffer, D3D12_RESOURCE_STATE_COMMON).first->second;
  if (current == state) return;
  D3D12_RESOURCE_BARRIER barrier = {.Type = D3D12_RESOURCE_BARRIER_TYPE_TRANSITION};
  barrier.Transition = {buffer, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, current, state};
  list().ResourceBarrier(1, &barrier);
  current = state;
}

void CommandQueue::order_operators() {
  const D3D12_RESOURCE_BARRIER barrier = {.Type = D3D12_RESOURCE_BARRIER_TYPE_UAV};
  list().ResourceBarrier(1, &barrier);
}

void CommandQueue::submit() {
  if (!std::exchange(is_recording_, false)) return;
  states_.clear();
  device_.check(list_->Close(), "ending a command list");
  ID3D12CommandList* const lists = list_.Get();
  queue_->ExecuteCommandLists(1, &lists);
}

// Removing a device sets all its fences, so the wait ends then too.
void CommandQueue::finish() {
  submit();
  const auto check = [&](HRESULT result) { device_.check(result, "waiting for the GPU"); };
  check(queue_->Signal(fence_.Get(), ++fence_value_));
  if (fence_->GetCompletedValue() < fence_value_) {
    check(fence_->SetEventOnCompletion(fence_value_, event_.get()));
    WaitForSingleObject(event_.get(), INFINITE);
  }
  device_.require_present();
  check(allocator_->Reset());
}

}  // namespace onward::dml
