#pragma once

#include "runtime/registry.h"

namespace onward {

/// The process's: those that were built into this binary, and the plug-ins registered since.
ProviderRegistry& provider_registry();

}  // namespace onward
