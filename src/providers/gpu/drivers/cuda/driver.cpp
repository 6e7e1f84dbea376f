#include "providers/gpu/drivers/cuda/driver.h"

#include "providers/gpu/drivers/cuda/compiler.h"
#include "providers/gpu/drivers/cuda/routines.h"

namespace onward::gpu::cuda {

CudaDriver::CudaDriver(const Api& api, DeviceFacts facts)
    : facts_(std::move(facts)), context_{api, nullptr} {
  ONWARD_CUDA_CALL(api, cuDevicePrimaryCtxRetain, &context_.handle, facts_.handle);
}

void* CudaDriver::allocate(size_t bytes) {
  const Current current(context_);
  Pointer pointer = 0;
  context_.api.check(context_.api.cuMemAlloc_v2(&pointer, bytes),
                     text("allocating {} bytes on cuda:{}", bytes, facts_.ordinal));
  return reinterpret_cast<void*>(pointer);
}

void CudaDriver::free(void* handle) noexcept {
  try {
    const Current current(context_);
    context_.api.cuMemFree_v2(pointer_of({handle}));
  } catch (const Error&) {
    // What was to be freed went with the context, as when the process is ending.
  }
}

std::unique_ptr<Program> CudaDriver::compile(const std::string& name, const std::string& source,
                                             const Footprint& footprint) {
  const std::string code = compile_cubin(context_.api, facts_.target, name, source);
  const Current current(context_);
  Handle module = nullptr;
  auto program = std::make_unique<CudaProgram>();
  ONWARD_CUDA_CALL(context_.api, cuModuleLoadData, &module, code.data());
  ONWARD_CUDA_CALL(context_.api, cuModuleGetFunction, &program->function, module, name.c_str());
  if (footprint.shared_bytes > 0) {
    ONWARD_CUDA_CALL(context_.api, cuFuncSetAttribute, program->function, kMostSharedBytes,
                     static_cast<int>(footprint.shared_bytes));
  }
  program->footprint = footprint;
  return program;
}

Abilities CudaDriver::abilities() const {
  const bool has_long_arguments = facts_.version >= 12010 && facts_.capability >= kVolta;
  return {.has_float64 = true,
          .width = int64_t{facts_.multiprocessors} * 2 * kGroupSize,
          .has_warps = true,
          .has_tensor_cores = facts_.capability >= kAmpere,
          .argument_bytes = has_long_arguments ? size_t{32'764} : size_t{4096},
          .has_network_libraries = true};
}

Handle CudaDriver::cublas() {
  const std::lock_guard lock(cublas_mutex_);
  if (cublas_ == nullptr) ONWARD_CUDA_CALL(context_.api, cublasLtCreate, &cublas_);
  return cublas_;
}

Offer CudaDriver::offer(const Problem& problem, Queue& queue) {
  const DType dtype = std::visit([](const auto& each) { return each.dtype; }, problem);
  if (dtype == DType::kBFloat16 && facts_.capability < kAmpere)
    return Refusal{"NVIDIA's libraries have no bfloat16 on this GPU"};
  const Current current(context_);
  if (const auto* product = std::get_if<Product>(&problem))
    return prepare_product(context_, cublas(), *product);
  if (!facts_.cudnn_trouble.empty()) return Refusal{facts_.cudnn_trouble, true};
  return prepare_convolution(context_, static_cast<CudaQueue&>(queue).cudnn(),
                             std::get<Convolution>(problem));
}

// A kernel that followed a bad pointer would ruin the context for the whole process. A range may
// span allocations, as in PyTorch's expandable segments, so its two ends are all that is checked.
Address CudaDriver::adopt(Address foreign, size_t bytes) {
  const Pointer first = pointer_of(foreign);
  const Current current(context_);
  for (const Pointer end : {first, first + bytes - 1}) {
    int ordinal = -1;
    context_.api.cuPointerGetAttribute(&ordinal, kPointerDevice, end);
    require(ordinal == facts_.ordinal, "expected {} bytes of cuda:{} at {:#x}, but {}", bytes,
            facts_.ordinal, first,
            ordinal < 0 ? "they are not all GPU memory" : text("they are on cuda:{}", ordinal));
  }
  const size_t offset = first % Device::kAlignment;
  return {reinterpret_cast<void*>(first - offset), offset};
}

void CudaDriver::wait_for_others() {
  const Current current(context_);
  const std::lock_guard lock(*context_.captures);
  context_.api.check(context_.api.cuCtxSynchronize(), "cuCtxSynchronize");
}

void CudaDriver::wait_for(Handle stream) {
  const Current current(context_);
  context_.api.check(context_.api.cuStreamSynchronize(stream), "waiting for user_compute_stream");
}

}  // namespace onward::gpu::cuda
