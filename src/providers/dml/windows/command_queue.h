// The one list of commands that is being recorded, and the queue that runs them.
#pragma once

#include <map>
#include <vector>

#include "providers/dml/windows/direct3d.h"

namespace onward::dml {

class CommandQueue {
 public:
  explicit CommandQueue(const Direct3d& device);

  ID3D12GraphicsCommandList& list();
  /// Records a barrier, unless the buffer is in that state already.
  void transition(ID3D12Resource* buffer, D3D12_RESOURCE_STATES state);
  /// Later commands see all that earlier operators wrote.
  void order_operators();

  /// Starts what is recorded.
  void submit();
  /// Submits, and waits.
  void finish();

 private:
  const Direct3d& device_;
  ComPtr<ID3D12CommandQueue> queue_;
  ComPtr<ID3D12CommandAllocator> allocator_;
  ComPtr<ID3D12GraphicsCommandList> list_;
  bool is_recording_ = true;
  /// Holds the states of the buffers that the list has used. A buffer goes back to the common state
  /// after each list.
  std::map<ID3D12Resource*, D3D12_RESOURCE_STATES> states_;
  ComPtr<ID3D12Fence> fence_;
  uint64_t fence_value_ = 0;
  os::OwnedHandle event_;
};

}  // namespace onward::dml
