#include "runtime/placement.h"

#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"

namespace onward {
namespace {

bool belongs_to_runtime(const Node& node) {
  return node.op().is(kView | kReadsShape | kMacro) || node.op().subgraph_inputs;
}

/// Returns the index of the first provider that claims the node, or the number of providers if none
/// does.
int first_claimant(const Node& node, const Providers& providers) {
  const auto claims = [&](const auto& provider) { return provider->claims(node); };
  return static_cast<int>(std::ranges::find_if(providers, claims) - providers.begin());
}

using NodeSet = std::unordered_set<const Node*>;

/// Returns the nodes whose inputs are all constants, shapes, or made by such nodes.
NodeSet nodes_that_follow_from(const Graph& graph, FunctionRef<bool(const Value&)> is_source,
                               FunctionRef<bool(const Node&)> may_join) {
  NodeSet nodes;
  const auto follows = [&](const Value* x) {
    if (x == nullptr || x->constant() != nullptr) return true;
    return x->producer() != nullptr ? nodes.contains(x->producer()) : is_source(*x);
  };
  for (const Node& node : graph.nodes()) {
    if (node.op().is(kReadsShape) ||
        (may_join(node) && std::ranges::all_of(node.inputs(), follows)))
      nodes.insert(&node);
  }
  return nodes;
}

/// Arithmetic on short vectors of sizes, and whatever else a shape is made from without the data.
NodeSet shape_arithmetic(const Graph& graph) {
  NodeSet nodes = nodes_that_follow_from(
      graph, [](const Value&) { return false; },
      [](const Node& node) {
        return !node.outputs().empty() && node.output()->facts.is_shape_like();
      });
  const NodeSet candidates = nodes_that_follow_from(
      graph, [](const Value& input) { return input.facts.is_shape_like(); },
      [](const Node& node) { return !node.has_effect(); });
  NodeSet wanted;
  for (auto it = graph.nodes().rbegin(); it != graph.nodes().rend(); ++it) {
    const Node& node = *it;
    for (size_t i = 0; i < node.inputs().size() && !node.op().is(kReadsShape); ++i) {
      const Node* source = node.input(i) != nullptr ? node.input(i)->producer() : nullptr;
      if (candidates.contains(source) &&
          (node.op().signature.decides_shape(i) || wanted.contains(&node))) {
        wanted.insert(source);
      }
    }
  }
  nodes.merge(wanted);
  return nodes;
}

Placement describe(const Node& node, const Providers& providers, bool computes_shape) {
  using enum Placement::Cause;
  Placement placement = {node.name, std::string(node.op().short_name()),
                         std::string(providers[node.provider]->name()), kPreferred};
  Strings refusals;
  for (const auto& earlier : std::span(providers).first(node.provider)) {
    if (!earlier->features().is_internal && !computes_shape && !belongs_to_runtime(node))
      refusals.push_back(text("{} {}", earlier->name(), earlier->refusal(node)));
  }
  if (!node.subgraphs.empty()) {
    placement.cause = kControlFlow;
    placement.reason = "the host decides which of its nodes run";
  } else if (node.op().is(kMacro)) {
    placement.cause = kControlFlow;
    placement.reason = "the host chooses its parts once it knows its inputs' ranks";
  } else if (computes_shape) {
    placement.cause = kShapeArithmetic;
    placement.reason = "it is shape arithmetic, which the host needs to plan a run";
  } else if (!refusals.empty()) {
    placement.cause = kFallback;
    placement.reason = join(refusals, "; ");
  } else {
    placement.reason = "it is the first provider";
  }
  return placement;
}

}  // namespace

bool can_be_placed(const Node& node, const Providers& providers) {
  return belongs_to_runtime(node) || first_claimant(node, providers) < std::ssize(providers);
}

bool is_better_in_parts(const Node& node, const Graph& graph, const Providers& providers) {
  const auto takes_parts = [](const auto& provider) { return provider->features().takes_parts; };
  const auto last = providers.end() - 1;
  if (belongs_to_runtime(node) || std::none_of(providers.begin(), last, takes_parts)) return false;
  Providers earlier;
  std::copy_if(providers.begin(),
               std::min(providers.begin() + first_claimant(node, providers), last),
               std::back_inserter(earlier), takes_parts);
  if (earlier.empty()) return false;

  Graph parts(graph.ops());
  Values inputs = node.inputs();
  for (Value*& x : inputs) {
    if (x == nullptr) continue;
    x = x->constant() != nullptr ? parts.add_constant(*x->constant())
                                 : parts.add_input({}, x->facts);
  }
  try {
    for (Value* output : Builder(parts).copy(node, inputs).outputs()) parts.add_output(output);
    if (!expand_composites(parts, [&](const Node& part) { return !can_be_placed(part, earlier); }))
      return false;
  } catch (const Error&) {
    // That happens when it needs a rank that is unknown. A later provider may do without.
    return false;
  }
  const NodeSet on_host = shape_arithmetic(parts);
  return std::ranges::all_of(parts.nodes(), [&](const Node& part) {
    return part.subgraphs.empty() && (on_host.contains(&part) || can_be_placed(part, earlier));
  });
}

std::vector<Placement> place_nodes(Graph& graph, const Providers& providers) {
  const int host = static_cast<int>(providers.size()) - 1;
  std::vector<Placement> placements;
  Strings unclaimed;
  graph.for_each_graph([&](Graph& each) {
    const NodeSet arithmetic = shape_arithmetic(each);
    for (Node& node : each.nodes()) {
      const bool computes_shape = arithmetic.contains(&node) && providers[host]->claims(node);
      node.provider =
          belongs_to_runtime(node) || computes_shape ? host : first_claimant(node, providers);
      if (node.provider > host) {
        unclaimed.push_back(text("{} with inputs {}", node.describe(), input_types(node)));
      } else if (!node.op().is(kView | kReadsShape)) {
        placements.push_back(describe(node, providers, computes_shape));
      }
    }
  });
  if (!unclaimed.empty()) {
    fail(ErrorCode::kNotImplemented,
         "no provider can run these nodes:\n  {}\nExport the model with other element types.",
         join(unclaimed, "\n  "));
  }
  return placements;
}

void return_shape_arithmetic(Graph& graph, const Providers& providers) {
  const NodeSet arithmetic = shape_arithmetic(graph);
  for (Node& node : graph.nodes()) {
    if (arithmetic.contains(&node) && providers.back()->claims(node))
      node.provider = static_cast<int>(providers.size()) - 1;
  }
}

}  // namespace onward
