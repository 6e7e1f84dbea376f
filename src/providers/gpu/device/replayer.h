// Replaying a stretch of a plan as one launch, which on CUDA is a graph.
#pragma once

#include <list>

#include "providers/gpu/device/device.h"
#include "runtime/provider.h"

namespace onward::gpu {

/// A recording has its addresses built in. So it is made when a run comes with the same addresses
/// as an earlier one, and a run with others just launches its kernels.
class GpuReplayer final : public Replayer {
 public:
  explicit GpuReplayer(GpuDevice& device) : device_(device) {}

  void queue(Run& run, std::span<const Address> addresses, FunctionRef<void()> launch) override;

 private:
  struct Entry {
    Address stream;
    std::vector<Address> addresses;
    std::shared_ptr<const Replay> replay = nullptr;
  };

  GpuDevice& device_;
  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<std::shared_ptr<Entry>> entries_;
  bool has_failed_ = false;
};

}  // namespace onward::gpu
