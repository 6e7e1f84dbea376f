#include "providers/gpu/drivers/cuda/nccl.h"

namespace onward::gpu::cuda {
namespace {

NcclType nccl_type(const Tensor& vector) {
  return vector.dtype() == DType::kFloat64 ? NcclType::kFloat64 : NcclType::kFloat32;
}

}  // namespace

class Nccl::Group final : public Collectives {
 public:
  Group(const Nccl& nccl, const NcclKey& key, int rank, int size)
      : context_(nccl.context_),
        api_(nccl.api_.value()),
        stream_(nccl.queue_.value().stream()),
        rank_(rank),
        size_(size) {
    const Current current(context_);
    ONWARD_CUDA_CALL(api_, ncclCommInitRank, &communicator_, size, key, rank);
  }

  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  /// Unlike ncclCommDestroy, this does not wait for the other members.
  ~Group() override { Group::abort(); }

  void abort() noexcept override {
    if (communicator_ == nullptr) return;
    try {
      const Current current(context_);
      api_.ncclCommAbort(std::exchange(communicator_, nullptr));
    } catch (const Error&) {
      // The stream's work went with the context.
    }
  }

  Pending all_reduce(const Tensor& vector) override {
    const Current current(context_);
    ONWARD_CUDA_CALL(api_, ncclAllReduce, data_of(vector.address()), data_of(vector.address()),
                     vector.size(), nccl_type(vector), kNcclSum, communicator_, stream_);
    return pending();
  }

  Pending reduce_scatter(const Tensor& vector) override {
    const Current current(context_);
    ONWARD_CUDA_CALL(api_, ncclReduceScatter, data_of(vector.address()), own_slice(vector),
                     vector.size() / size_, nccl_type(vector), kNcclSum, communicator_, stream_);
    return pending();
  }

  Pending all_gather(const Tensor& vector) override {
    const Current current(context_);
    ONWARD_CUDA_CALL(api_, ncclAllGather, own_slice(vector), data_of(vector.address()),
                     vector.size() / size_, nccl_type(vector), communicator_, stream_);
    return pending();
  }

 private:
  void* own_slice(const Tensor& vector) const {
    return data_of(vector.address() + vector.byte_size() / size_ * rank_);
  }

  Pending pending() const {
    return [this] {
      const Current current(context_);
      NcclResult state = NcclResult::kSuccess;
      ONWARD_CUDA_CALL(api_, ncclCommGetAsyncError, communicator_, &state);
      api_.check(state, "an exchange between GPUs");
      const Result result = context_.api.cuStreamQuery(stream_);
      if (result != Result::kNotReady) context_.api.check(result, "an exchange between GPUs");
      return result == Result::kSuccess;
    };
  }

  const Context& context_;
  const NcclApi& api_;
  Handle stream_;
  int rank_;
  int size_;
  Handle communicator_ = nullptr;
};

void Nccl::open() {
  try {
    if (!api_) api_.emplace();
  } catch (const Unavailable& missing) {
    fail(ErrorCode::kFail, "{}; {}", missing.reason, missing.remedy);
  }
  if (!queue_) queue_.emplace(context_);
}

std::string Nccl::make_key() {
  NcclKey key = {};
  const Current current(context_);
  ONWARD_CUDA_CALL(api_.value(), ncclGetUniqueId, &key);
  return {key.bytes, sizeof key.bytes};
}

std::unique_ptr<Collectives> Nccl::connect(const std::string& key, int rank, int size) {
  NcclKey given = {};
  key.copy(given.bytes, sizeof given.bytes);
  return std::make_unique<Group>(*this, given, rank, size);
}

}  // namespace onward::gpu::cuda
