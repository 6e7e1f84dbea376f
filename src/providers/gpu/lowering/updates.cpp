// A training step does the same small things to hundreds of tensors. Here each becomes one node.

#include <map>
#include <set>

#include "ops/training/training.h"
#include "providers/gpu/lowering/fused_chain.h"
#include "providers/gpu/lowering/lowering.h"

namespace onward::gpu {
namespace {

/// Fewer tensors than this are not worth a kernel of their own.
constexpr size_t kLeastTensors = 3;

Replacement join_sums_of_squares(Builder& b, const Node& concat) {
  if (concat.inputs().size() < kLeastTensors || concat.output()->rank() != 1) return {};
  Values tensors;
  for (Value* part : concat.inputs()) {
    if (const Node* view = part->producer(); view != nullptr && view->op().is(kView))
      part = view->input(0);
    const Node* sum = part->produced_by("ReduceSumSquare");
    if (sum == nullptr || sum->provider != concat.provider || part->dtype() != DType::kFloat32 ||
        sum->input(1) != nullptr || sum->flag("noop_with_empty_axes"))
      return {};
    tensors.push_back(sum->input(0));
  }
  return b.op(kSumsOfSquares, tensors);
}

/// An Update is what nodes must have in common to become one.
struct Update {
  std::string statements;
  Ints whole;
  std::vector<DType> dtypes;

  bool operator<(const Update& other) const {
    return std::tie(statements, whole, dtypes) <
           std::tie(other.statements, other.whole, other.dtypes);
  }
};

std::optional<Update> update_of(const Node& node) {
  const bool is_adam = node.is(ops::kAdamUpdate);
  if (!is_adam && (!node.is(kFusedChain) || node.flag("may_fail"))) return std::nullopt;
  const std::optional<Shape> shape = node.output()->facts.static_shape();
  if (!shape || node.output()->dtype() != DType::kFloat32) return std::nullopt;
  Update update = {is_adam ? adam_statements() : node.string("statements"), {}, {}};
  for (const Value* input : node.inputs()) {
    const std::optional<Shape> own = input->facts.static_shape();
    const bool is_whole = is_adam ? update.whole.size() < 4 : own == shape;
    if (!is_adam && !is_whole && (!own || product(*own) != 1)) return std::nullopt;
    update.whole.push_back(is_whole ? 1 : 0);
    update.dtypes.push_back(input->dtype());
  }
  return std::ranges::count(update.whole, 1) > 0 ? std::optional(update) : std::nullopt;
}

/// Returns the node that takes their place.
Node* join(Graph& graph, Node* before, const Update& update, const std::vector<Node*>& nodes) {
  Values inputs;
  Values outputs;
  for (const Node* node : nodes) {
    inputs.insert(inputs.end(), node->inputs().begin(), node->inputs().end());
    outputs.insert(outputs.end(), node->outputs().begin(), node->outputs().end());
  }
  const Values results =
      Builder(graph, before)
          .node(kEachTensor, inputs, {{"statements", update.statements}, {"whole", update.whole}},
                outputs.size());
  Node* joined = results[0]->producer();
  joined->name = nodes[0]->name;
  joined->provider = nodes[0]->provider;
  for (size_t i = 0; i < outputs.size(); ++i) graph.replace_uses(outputs[i], results[i]);
  for (Node* node : nodes) graph.discard(*node);
  return joined;
}

}  // namespace

Rules gradient_norm_rules() { return {{"gpu_updates", {"Concat"}, join_sums_of_squares}}; }

/// The joined nodes go last. Each round takes those that make an output of the graph, and that only
/// the nodes of earlier rounds read.
void group_updates(Graph& graph, int provider) {
  std::set<const Node*> joined;
  const auto can_wait = [&](const Value* output) {
    return std::ranges::all_of(output->uses(),
                               [&](const Use& use) { return joined.contains(use.node); });
  };
  Node* first_joined = nullptr;
  for (bool goes_on = true; std::exchange(goes_on, false);) {
    std::map<Update, std::vector<Node*>> groups;
    for (Node& node : graph.nodes()) {
      if (node.provider != provider ||
          std::ranges::none_of(node.outputs(), &Value::is_graph_output) ||
          !std::ranges::all_of(node.outputs(), can_wait))
        continue;
      if (const std::optional<Update> update = update_of(node)) groups[*update].push_back(&node);
    }
    for (const auto& [update, nodes] : groups) {
      if (nodes.size() < kLeastTensors) continue;
      joined.insert(first_joined = join(graph, first_joined, update, nodes));
      goes_on = true;
    }
  }
}

}  // namespace onward::gpu
