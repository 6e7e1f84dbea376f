#include "providers/cpu/lowering/weight_pool.h"

#include "base/memory/arena.h"
#include "base/system/os.h"

namespace onward::cpu {
namespace {

/// Until a model has this much, a huge page would be mostly waste.
constexpr size_t kSmallModelBytes = size_t{256} << 10;
/// Pages that are never touched cost nothing, so blocks can be generous, unless a limit counts
/// them.
constexpr size_t kMaxBlockBytes = size_t{256} << 20;

}  // namespace

Tensor WeightPool::allocate(DType dtype, int64_t count) {
  const size_t bytes = round_up(count * static_cast<int64_t>(size_of(dtype)), Device::kAlignment);
  total_ += bytes;
  if (total_ < kSmallModelBytes || Arena::Scope::current() != nullptr) return {dtype, {count}};
  if (!block_ || block_->size() - used_ < bytes) {
    const size_t wanted = std::max(bytes, std::min(16 * total_, kMaxBlockBytes));
    block_ = Buffer::allocate(host_device(), round_up(static_cast<int64_t>(wanted), os::kHugePage));
    used_ = 0;
  }
  used_ += bytes;
  return {dtype, {count}, block_, used_ - bytes};
}

}  // namespace onward::cpu
