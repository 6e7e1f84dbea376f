#pragma once

#include "runtime/registry.h"

namespace onward {

/// The providers that were built into this binary.
const ProviderRegistry& builtin_providers();

}  // namespace onward
