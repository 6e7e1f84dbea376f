// Products by cuBLASLt, and convolutions by cuDNN. Each algorithm is the library's
// first choice among those that repeat their results and keep the precision. None is found by
// timing. The context must be current.
#pragma once

#include "providers/gpu/drivers/cuda/queue.h"

namespace onward::gpu::cuda {

// The handles are the libraries' own, for the context's device.
Offer prepare_product(const Context& context, Handle cublas, const Product& problem);
Offer prepare_convolution(const Context& context, Handle cudnn, const Convolution& problem);

}  // namespace onward::gpu::cuda
