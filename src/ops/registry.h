#pragma once

#include <memory>

#include "graph/op.h"

namespace onward {

/// Returns every operator that Onward defines.
const std::shared_ptr<const OpRegistry>& standard_ops();

}  // namespace onward
