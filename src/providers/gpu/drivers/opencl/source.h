#pragma once

#include "runtime/registry.h"

namespace onward::gpu::opencl {

/// Of OpenCLExecutionProvider.
ProviderSource source();

}  // namespace onward::gpu::opencl
