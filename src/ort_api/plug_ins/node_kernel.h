// Running one node with a plug-in's kernel.
#pragma once

#include "ort_api/plug_ins/factory.h"
#include "ort_api/plug_ins/kernel_registry.h"
#include "runtime/kernel.h"

namespace onward::ort {

/// Creates the plug-in's kernel at once, and lets it pack the node's weights.
Kernel make_node_kernel(const Instance& instance, const OrtKernelRegistry::Entry& entry,
                        const Node& node);

}  // namespace onward::ort
