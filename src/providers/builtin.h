#pragma once

#include "runtime/registry.h"

namespace onward {

/// Returns the process's providers: those that were built into this binary, and the plug-ins
/// registered since.
[[gnu::visibility("default")]] ProviderRegistry& provider_registry();

}  // namespace onward
