#include "providers/dml/windows/buffer_pool.h"

#include "base/shape.h"

namespace onward::dml {

ID3D12Resource* BufferPool::take(uint64_t bytes) {
  // A resource takes a multiple of this anyway.
  bytes = round_up(static_cast<int64_t>(bytes), D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT);
  if (const auto fit = idle_.lower_bound(bytes);
      fit != idle_.end() && fit->first <= bytes + bytes / 4) {
    idle_bytes_ -= fit->first;
    return idle_.extract(fit).mapped();
  }
  const ComPtr<ID3D12Resource> buffer = device_.try_buffer(bytes);
  if (buffer) blocks_[buffer.Get()] = {buffer, bytes};
  return buffer.Get();
}

void BufferPool::give_back(ID3D12Resource* buffer) {
  idle_bytes_ += idle_.emplace(blocks_.at(buffer).bytes, buffer)->first;
}

void BufferPool::trim(uint64_t idle_bytes) {
  while (idle_bytes_ > idle_bytes) {
    const auto largest = idle_.extract(std::prev(idle_.end()));
    idle_bytes_ -= largest.key();
    blocks_.erase(largest.mapped());
  }
}

}  // namespace onward::dml
