#include "passes/needed_nodes.h"

namespace onward {

NodeSet nodes_needed(const Values& values, NodeSet nodes,
                     FunctionRef<bool(const Value&)> is_given) {
  Values open = values;
  for (const Node* node : nodes)
    open.insert(open.end(), node->inputs().begin(), node->inputs().end());
  while (!open.empty()) {
    const Value* value = open.back();
    open.pop_back();
    const Node* node = value != nullptr ? value->producer() : nullptr;
    if (node != nullptr && !is_given(*value) && nodes.insert(node).second)
      open.insert(open.end(), node->inputs().begin(), node->inputs().end());
  }
  return nodes;
}

}  // namespace onward
