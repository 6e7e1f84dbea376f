#include "providers/gpu/drivers/cuda/queue.h"

#include "base/system/os.h"

namespace onward::gpu::cuda {
namespace {

struct CudaGraph final : Recording {
  Owned executable;
};

/// `create` takes a pointer to the handle, and then the rest of the arguments.
template <class Status, class Create, class... Args>
Owned make_owned(const Context& context, std::string_view what, Status (*destroy)(Handle),
                 Create create, Args... arguments) {
  const Current current(context);
  Handle handle = nullptr;
  context.api.check(create(&handle, arguments...), what);
  return {handle, [context, destroy, process = os::process_id()](Handle own) {
            if (process != os::process_id()) return;
            try {
              const Current again(context);
              destroy(own);
            } catch (const Error&) {
              // It went with the context.
            }
          }};
}

Owned make_stream(const Context& context, uint32_t flags) {
  const Api& api = context.api;
  return make_owned(context, "cuStreamCreate", api.cuStreamDestroy_v2, api.cuStreamCreate, flags);
}

}  // namespace

CudaQueue::CudaQueue(const Context& context)
    : context_(context),
      pinned_(make_owned(context, "cuMemHostAlloc", context.api.cuMemFreeHost,
                         context.api.cuMemHostAlloc, 2 * kStagingBytes + sizeof(FaultRecord), 0U)),
      stream_(make_stream(context, kBlockingStream)),
      capturing_stream_(make_stream(context, kNonBlockingStream)) {
  for (Owned& event : stage_events_) {
    event = make_owned(context, "cuEventCreate", context.api.cuEventDestroy_v2,
                       context.api.cuEventCreate, kEventWithoutTiming);
  }
  *static_cast<FaultRecord*>(fault_record()) = {};
}

void CudaQueue::leave_stage(int which) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuEventRecord, stage_events_[which].get(), stream());
}

void CudaQueue::wait_for_stage(int which) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuEventSynchronize, stage_events_[which].get());
}

void CudaQueue::write(Address target, const void* source, size_t bytes) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuMemcpyHtoDAsync_v2, pointer_of(target), source, bytes, stream());
}

void CudaQueue::read(void* target, Address source, size_t bytes) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuMemcpyDtoHAsync_v2, target, pointer_of(source), bytes, stream());
}

// Programmatic dependent launch would let a kernel start before the last has ended. Within a graph
// on an H100 that gained nothing in decoding, and slowed small transformers by up to 7%.
void CudaQueue::launch(const Program& program, int64_t groups,
                       std::span<const Argument> arguments) {
  parameters_.clear();
  for (const Argument& argument : arguments)
    parameters_.push_back(const_cast<void*>(argument.bytes()));
  const auto& own = static_cast<const CudaProgram&>(program);
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuLaunchKernel, own.function, static_cast<uint32_t>(groups), 1, 1,
                   static_cast<uint32_t>(own.footprint.threads), 1, 1,
                   static_cast<uint32_t>(own.footprint.shared_bytes), stream(), parameters_.data(),
                   nullptr);
}

void CudaQueue::finish() {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuStreamSynchronize, stream());
}

// Whatever fails here is tried again without a capture, and is reported if it fails then too.
std::unique_ptr<Recording> CudaQueue::record(FunctionRef<void()> launch) {
  const Api& api = context_.api;
  const Current current(context_);
  const std::shared_lock lock(*context_.captures);
  if (api.cuStreamBeginCapture_v2(capturing_stream_.get(), kCaptureInThread) != Result::kSuccess)
    return nullptr;
  bool is_whole = true;
  is_recording_ = true;
  try {
    launch();
  } catch (const std::exception&) {
    is_whole = false;
  }
  is_recording_ = false;
  Handle graph = nullptr;
  if (api.cuStreamEndCapture(capturing_stream_.get(), &graph) != Result::kSuccess) return nullptr;
  const std::unique_ptr<void, Result (*)(Handle)> owner(graph, api.cuGraphDestroy);
  if (!is_whole) return nullptr;
  auto recording = std::make_unique<CudaGraph>();
  try {
    recording->executable = make_owned(context_, "cuGraphInstantiate", api.cuGraphExecDestroy,
                                       api.cuGraphInstantiateWithFlags, graph, uint64_t{0});
  } catch (const Error&) {
    return nullptr;
  }
  return recording;
}

void CudaQueue::replay(const Recording& recording) {
  const Current current(context_);
  ONWARD_CUDA_CALL(context_.api, cuGraphLaunch,
                   static_cast<const CudaGraph&>(recording).executable.get(), stream());
}

Handle CudaQueue::cudnn() {
  const Api& api = context_.api;
  if (!cudnn_) cudnn_ = make_owned(context_, "cudnnCreate", api.cudnnDestroy, api.cudnnCreate);
  if (cudnn_stream_ != stream()) ONWARD_CUDA_CALL(api, cudnnSetStream, cudnn_.get(), stream());
  cudnn_stream_ = stream();
  return cudnn_.get();
}

}  // namespace onward::gpu::cuda
