// Products by cuBLASLt, and convolutions by cuDNN. Each algorithm is the library's first choice
// among those that repeat their results and keep the precision. None is found by timing.
#pragma once

#include "providers/gpu/drivers/cuda/queue.h"

namespace onward::gpu::cuda {

/// `cublas` is a handle for the context's device.
Offer prepare_product(const Context& context, Handle cublas, const Product& problem);
Offer prepare_convolution(const Context& context, CudaQueue& queue, const Convolution& problem);

/// Makes a library's descriptor, which is destroyed with its last copy. `create` takes a pointer to
/// the handle, and then the rest of the arguments.
template <class Status, class Create, class... Args>
std::shared_ptr<void> describe(const Api& api, Status (*destroy)(Handle), Create create,
                               Args... arguments) {
  Handle handle = nullptr;
  api.check(create(&handle, arguments...), "making a descriptor");
  return {handle, destroy};
}

/// Returns the factor 1 or 0, which both libraries take as a double for float64 and otherwise as a
/// float.
inline const void* factor(DType dtype, int number) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  return dtype == DType::kFloat64 ? static_cast<const void*>(&kDoubles[number]) : &kFloats[number];
}

}  // namespace onward::gpu::cuda
