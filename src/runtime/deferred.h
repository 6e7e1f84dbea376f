#pragma once

#include "runtime/run.h"

namespace onward {

/// Returns the kernel of a deferred macro (see kMacro). It expands and compiles the macro for each
/// set of ranks that its inputs turn out to have. The node and the environment must outlive it.
Kernel deferred_kernel(const Node& macro, std::shared_ptr<const OpRegistry> ops,
                       const Environment& environment);

}  // namespace onward
