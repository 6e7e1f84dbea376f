// A fusion leaves its old interior alive if a Shape node reads it. This pass lets it go.

#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"
#include "passes/shape_sources.h"

namespace onward {
namespace {

/// Returns the nodes that must run for more than their outputs' shapes.
std::unordered_set<const Node*> nodes_needed_for_contents(const Graph& graph) {
  std::unordered_set<const Node*> needed;
  for (const Value* output : graph.outputs()) needed.insert(output->producer());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->has_effect()) needed.insert(&*node);
    if (!needed.contains(&*node) || node->op().is(kReadsShape)) continue;
    for (const Value* input : node->inputs()) {
      if (input != nullptr) needed.insert(input->producer());
    }
  }
  needed.insert(nullptr);  // Inputs and constants cost nothing.
  return needed;
}

}  // namespace

bool reroute_shape_queries(Graph& graph) {
  const auto needed = nodes_needed_for_contents(graph);
  ShapeSources sources;
  for (Value* input : graph.inputs()) sources.add(input);
  // These values keep an unneeded node alive. If a whole shape has no source, the part of it that a
  // later node picks may still have one.
  std::unordered_set<const Value*> costly;
  bool changed = false;
  for (Node& node : graph.nodes()) {
    const bool is_costly =
        (node.is("Shape") && !needed.contains(node.input(0)->producer())) ||
        std::ranges::any_of(node.inputs(), [&](const Value* v) { return costly.contains(v); });
    if (!is_costly || node.outputs().size() != 1 || !node.output()->facts.elements) {
      if (!needed.contains(&node)) continue;
      for (Value* output : node.outputs()) sources.add(output);
      continue;
    }
    Value* old_value = node.output();
    Builder b(graph, &node);
    Value* vector = old_value->dtype() == DType::kInt64
                        ? sources.build(b, *old_value->facts.elements)
                        : nullptr;
    if (vector == nullptr) {
      costly.insert(old_value);
      continue;
    }
    graph.replace_uses(old_value, old_value->rank() == 0 ? b(vector).squeeze({0}) : vector);
    changed = true;
  }
  graph.erase_dead_nodes();
  return changed;
}

}  // namespace onward
