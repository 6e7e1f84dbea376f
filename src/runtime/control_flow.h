// If and Loop, which run their subgraphs as programs of their own, on any device.
#pragma once

#include "runtime/locator.h"

namespace onward {

Kernel control_flow_kernel(const Node& node, const Environment& environment, Locator& locator);

}  // namespace onward
