// Collectives between GPUs.
#pragma once

#include "base/memory/collectives.h"
#include "providers/gpu/drivers/cuda/queue.h"

namespace onward::gpu::cuda {

/// Its groups queue their work on one stream. That keeps the order in which it was started, without
/// which NCCL may deadlock.
class Nccl final : public Interconnect {
 public:
  explicit Nccl(const Context& context) : context_(context) {}

  void open() override;
  std::string make_key() override;
  std::unique_ptr<Collectives> connect(const std::string& key, int rank, int size) override;

 private:
  class Group;

  const Context& context_;
  // `open` makes these.
  std::optional<NcclApi> api_;
  std::optional<CudaQueue> queue_;
};

}  // namespace onward::gpu::cuda
