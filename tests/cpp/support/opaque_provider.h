// A provider that behaves like a GPU's: its memory has no pointers, and its work runs later, on
// another thread.
#pragma once

#include <atomic>

#include "runtime/provider.h"

namespace onward::testing {

struct OpaqueCounts {
  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  std::atomic<int> launches = 0;
  std::atomic<int> live_buffers = 0;
};

/// It claims float32 Add and Mul, whose operands must be equally large or single numbers, and fuses
/// a Mul into the Add that follows it. `counts` must outlive it and its tensors.
std::shared_ptr<const Provider> make_opaque_provider(OpaqueCounts& counts,
                                                     ProviderFeatures features = {});

}  // namespace onward::testing
