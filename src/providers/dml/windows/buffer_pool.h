#pragma once

#include <map>

#include "providers/dml/windows/direct3d.h"

namespace onward::dml {

/// Making a resource takes far longer than a small operator, so they are kept for reuse.
class BufferPool {
 public:
  explicit BufferPool(const Direct3d& device) : device_(device) {}

  /// Returns null if memory is short.
  ID3D12Resource* take(uint64_t bytes);
  /// It may be taken again at once, since the queue keeps its work in order.
  void give_back(ID3D12Resource* buffer);
  /// Releases idle ones, the largest first, until at most this much is idle. So must the GPU be.
  void trim(uint64_t idle_bytes);

 private:
  struct Block {
    ComPtr<ID3D12Resource> buffer;
    uint64_t bytes;
  };

  const Direct3d& device_;
  std::map<ID3D12Resource*, Block> blocks_;
  std::multimap<uint64_t, ID3D12Resource*> idle_;
  uint64_t idle_bytes_ = 0;
};

}  // namespace onward::dml
