// The initializers of a model's subgraphs. To train, they have to be lifted into the main graph.
#pragma once

#include "onnx/messages.h"

namespace onward::training {

// Each is known by its own name if nothing else in the model has that, and otherwise by a name such
// as "NODE/then_branch/NAME".

/// Takes those that are `wanted` out of their subgraphs, which then expect the main graph to have
/// values of the names that are returned.
std::vector<onnx::NamedTensor> lift_initializers(
    onnx::GraphMessage& graph, FunctionRef<bool(const onnx::NamedTensor&)> wanted);

/// Calls `edit` on each, with its name. Copies of the graph that share subgraphs are not changed.
void edit_nested_initializers(onnx::GraphMessage& graph,
                              FunctionRef<void(const std::string&, Tensor&)> edit);

}  // namespace onward::training
