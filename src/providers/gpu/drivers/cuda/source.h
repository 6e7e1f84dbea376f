#pragma once

#include "runtime/registry.h"

namespace onward::gpu::cuda {

/// Returns the source of CUDAExecutionProvider.
ProviderSource source();

}  // namespace onward::gpu::cuda
