// Wine cannot compile the shaders that DirectML would record. So the stand-in runs what a list
// holds so far, computes on the CPU, and lets the list go on.
#pragma once

#include <vector>

#include "providers/dml/windows/interfaces.h"

namespace onward::dml::stand_in {

class Executor {
 public:
  explicit Executor(ID3D12Device* device);

  /// Throws a Refusal unless the list has done what must come before a dispatch with these buffers.
  void check_ready(const std::vector<ID3D12Resource*>& buffers,
                   D3D12_GPU_DESCRIPTOR_HANDLE descriptors, uint32_t count);
  /// Runs the list, and starts it again.
  void catch_up(ID3D12GraphicsCommandList& list);

  std::vector<std::byte> read(const BufferBinding& binding);
  void write(const BufferBinding& binding, const std::vector<std::byte>& bytes);

 private:
  void run(ID3D12GraphicsCommandList& list);
  void copy(const BufferBinding& binding, ID3D12Resource* staging, bool is_write);
  ComPtr<ID3D12Resource> staging(uint64_t bytes, D3D12_HEAP_TYPE heap);

  ComPtr<ID3D12Device> device_;
  ComPtr<ID3D12CommandQueue> queue_;
  ComPtr<ID3D12CommandAllocator> allocator_;
  ComPtr<ID3D12CommandAllocator> lent_allocator_;
  ComPtr<ID3D12GraphicsCommandList> list_;
  ComPtr<ID3D12Fence> fence_;
  uint64_t fence_value_ = 0;
};

}  // namespace onward::dml::stand_in
