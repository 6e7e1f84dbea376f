// NVRTC, with a cache on disk.
#pragma once

#include "providers/gpu/drivers/cuda/api.h"

namespace onward::gpu::cuda {

/// Returns the best target that NVRTC has for a device of this compute capability, such as 86, or 0
/// if it has none.
int target_for(const Api& api, int capability);

/// Compiles to machine code, so that the driver may be older than NVRTC.
std::string compile_cubin(const Api& api, int target, const std::string& name,
                          const std::string& source);

}  // namespace onward::gpu::cuda
