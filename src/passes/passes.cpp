#include "passes/passes.h"

#include <algorithm>

namespace onward {
namespace {

/// One sweep does nearly everything, since it visits new nodes. Later ones catch what a merge or
/// the loss of a second reader made possible.
constexpr int kMaxRounds = 8;

Rules concatenate(std::initializer_list<Rules> lists) {
  Rules all;
  for (const Rules& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

void prune_captures(Graph& graph, Node& node) {
  const size_t first = node.inputs().size() - node.capture_count;
  for (size_t i = node.inputs().size(); i-- > first;) {
    const size_t from_end = node.inputs().size() - i;
    const auto position = [&](const Graph& inner) { return inner.inputs().size() - from_end; };
    const auto is_read = [&](const Subgraph& subgraph) {
      return subgraph.graph->inputs()[position(*subgraph.graph)]->is_used();
    };
    const Tensor* constant = node.input(i)->constant();
    if (constant == nullptr && std::ranges::any_of(node.subgraphs, is_read)) continue;
    for (const auto& [name, inner] : node.subgraphs) {
      Value* capture = inner->inputs()[position(*inner)];
      if (capture->is_used()) {
        inner->make_constant(capture, *constant);
      } else {
        inner->remove_input(position(*inner));
      }
    }
    graph.remove_input(node, i);
    --node.capture_count;
  }
}

}  // namespace

void simplify(Graph& graph, const RewriteOptions& options) {
  const Rules rules = concatenate(
      {folding_rules(options.evaluate), layout_rules(), algebra_rules(), weight_rules()});
  graph.erase_dead_nodes();
  for (int round = 0; round < kMaxRounds; ++round) {
    bool changed = rewrite(graph, rules, options);
    changed |= options.allows("merge_duplicates") && merge_duplicates(graph);
    if (!changed) return;
  }
}

void recognise_composites(Graph& graph, const RewriteOptions& options) {
  rewrite(graph, concatenate({norm_rules(), activation_rules(), attention_rules()}), options);
}

void optimize(Graph& graph, const RewriteOptions& options, bool composites) {
  simplify(graph, options);
  if (composites) recognise_composites(graph, options);
  if (options.allows("reroute_shape_queries")) reroute_shape_queries(graph);
  simplify(graph, options);
  prune_captures(graph);
  for (const Node& node : graph.nodes()) {
    for (const Subgraph& subgraph : node.subgraphs) optimize(*subgraph.graph, options, composites);
  }
  prune_captures(graph);
}

bool expand_composites(Graph& graph, FunctionRef<bool(const Node&)> select) {
  const Rules rules = {{"decompose", {}, [&](Builder& b, const Node& node) {
                          return node.op().decompose && select(node) ? decompose(b, node)
                                                                     : Replacement();
                        }}};
  bool changed = false;
  graph.for_each_graph([&](Graph& each) { changed |= rewrite(each, rules, {}); });
  return changed;
}

void prune_captures(Graph& graph) {
  for (Node& node : graph.nodes()) prune_captures(graph, node);
  graph.erase_dead_nodes();
}

}  // namespace onward
