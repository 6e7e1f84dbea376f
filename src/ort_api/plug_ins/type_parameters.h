// The names that ONNX gives the types of an operator's operands. A plug-in's kernels are chosen by
// those names.
#pragma once

#include "graph/graph.h"

namespace onward::ort {

struct BoundType {
  std::string_view parameter;
  DType dtype;
};

/// Lists each operand that the node has, with its type parameter.
std::vector<BoundType> bind_type_parameters(const Node& node);

}  // namespace onward::ort
