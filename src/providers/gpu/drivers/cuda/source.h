#pragma once

#include "runtime/registry.h"

namespace onward::gpu::cuda {

/// Of CUDAExecutionProvider.
ProviderSource source();

}  // namespace onward::gpu::cuda
