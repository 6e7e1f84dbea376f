#pragma once

#include "runtime/registry.h"

namespace onward::dml {

ProviderSource source();

}  // namespace onward::dml
