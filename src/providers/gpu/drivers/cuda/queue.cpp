#include "providers/gpu/drivers/cuda/queue.h"

namespace onward::gpu::cuda {

CudaQueue::CudaQueue(const Context& context) : context_(context) {
  const Api& api = context.api;
  const Current current(context_);
  ONWARD_CUDA_CALL(api, cuMemHostAlloc, &staging_, kStagingBytes, 0);
  const Result result = api.cuStreamCreate(&stream_, kBlockingStream);
  if (result != Result::kSuccess) api.cuMemFreeHost(staging_);
  api.check(result, "cuStreamCreate");
}

CudaQueue::~CudaQueue() {
  try {
    const Current current(context_);
    if (cudnn_ != nullptr) context_.api.cudnnDestroy(cudnn_);
    context_.api.cuStreamDestroy_v2(stream_);
    context_.api.cuMemFreeHost(staging_);
  } catch (const Error&) {
    // The queue's resources went with the context.
  }
}

void CudaQueue::write(Address target, const void* source, size_t bytes) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuMemcpyHtoDAsync_v2, pointer_of(target), source, bytes, stream_);
}

void CudaQueue::read(void* target, Address source, size_t bytes) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuMemcpyDtoHAsync_v2, target, pointer_of(source), bytes, stream_);
}

void CudaQueue::launch(const Program& program, int64_t groups,
                       std::span<const Argument> arguments) {
  parameters_.clear();
  for (const Argument& argument : arguments)
    parameters_.push_back(const_cast<Argument*>(&argument));
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuLaunchKernel, static_cast<const CudaProgram&>(program).function,
                   static_cast<uint32_t>(groups), 1, 1, kGroupSize, 1, 1, 0, stream_,
                   parameters_.data(), nullptr);
}

void CudaQueue::finish() {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuStreamSynchronize, stream_);
}

Handle CudaQueue::cudnn() {
  if (cudnn_ != nullptr) return cudnn_;
  Handle handle = nullptr;
  ONWARD_CUDA_CALL(context_.api, cudnnCreate, &handle);
  const DnnStatus status = context_.api.cudnnSetStream(handle, stream_);
  if (status != DnnStatus::kSuccess) context_.api.cudnnDestroy(handle);
  context_.api.check(status, "cudnnSetStream");
  return cudnn_ = handle;
}

}  // namespace onward::gpu::cuda
