#pragma once

#include "runtime/registry.h"

namespace onward::gpu::opencl {

/// Returns the source of OpenCLExecutionProvider.
ProviderSource source();

}  // namespace onward::gpu::opencl
