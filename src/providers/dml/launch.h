// From a node to what a run does for it.
#pragma once

#include "providers/dml/device/device.h"
#include "providers/dml/kernels/table.h"

namespace onward::dml {

struct Target {
  DmlDevice& device;
  bool uses_metacommands;
};

/// Throws Inexpressible.
Launch launch_on_device(const Setup& s, const OperatorTable::Describe& describe,
                        const Target& target, bool may_own);

/// Runs a node on the host, for the shapes that DirectML has no description for, such as an empty
/// operand's. It is slow.
Launch launch_through_host(const Setup& s, DmlDevice& device,
                           std::shared_ptr<const OpRegistry> ops);

}  // namespace onward::dml
