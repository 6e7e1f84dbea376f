#include "passes/chains.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace onward {
namespace {

using Positions = std::unordered_map<const Node*, size_t>;

class Gatherer {
 public:
  Gatherer(const Node& last, const Positions& positions, const ChainRules& rules)
      : last_(last), positions_(positions), rules_(rules) {}

  Chain gather(const Values& operands) && {
    add(last_, operands);
    // The latest goes first, so that all of a node's readers have had their turn before it.
    while (!candidates_.empty()) {
      const Node& node = *candidates_.extract(std::prev(candidates_.end())).mapped();
      if (node.provider != last_.provider) continue;
      if (const auto next = rules_.operands(node); next && can_take(node, *next)) add(node, *next);
    }
    Chain chain = {{}, std::move(inputs_)};
    for (const auto& [position, node] : members_) chain.nodes.push_back(node);
    return chain;
  }

 private:
  Values inputs_with(const Node& node, const Values& operands) const {
    Values inputs = inputs_;
    std::erase(inputs, node.output());
    for (Value* x : operands) {
      if (std::ranges::count(inputs, x) == 0) inputs.push_back(x);
    }
    return inputs;
  }

  bool can_take(const Node& node, const Values& operands) const {
    const Value& y = *node.output();
    const auto is_inside = [&](const Use& use) {
      const auto position = positions_.find(use.node);
      return position != positions_.end() && members_.contains(position->second);
    };
    return members_.size() < rules_.max_nodes && !y.is_graph_output() &&
           std::ranges::all_of(y.uses(), is_inside) && rules_.fits(y, *last_.output()) &&
           inputs_with(node, operands).size() <= rules_.max_inputs;
  }

  void add(const Node& node, const Values& operands) {
    inputs_ = inputs_with(node, operands);
    for (const Value* x : operands) {
      if (x->producer() != nullptr)
        candidates_.emplace(positions_.at(x->producer()), x->producer());
    }
    members_.emplace(positions_.at(&node), &node);
  }

  const Node& last_;
  const Positions& positions_;
  const ChainRules& rules_;
  std::map<size_t, const Node*> members_;
  std::map<size_t, const Node*> candidates_;
  Values inputs_;
};

}  // namespace

void gather_chains(Graph& graph, int provider, const ChainRules& rules) {
  Positions positions;
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    positions[&node] = nodes.size();
    nodes.push_back(&node);
  }
  for (size_t i = nodes.size(); i-- > 0;) {
    Node* last = nodes[i];
    const auto operands =
        last != nullptr && last->provider == provider ? rules.operands(*last) : std::nullopt;
    if (!operands) continue;
    Builder b(graph, last);
    Value* result = rules.build(b, Gatherer(*last, positions, rules).gather(*operands));
    if (result == nullptr) continue;
    graph.replace_uses(last->output(), result);
    graph.erase(*last,
                [&](const Node& erased) { nodes[positions.extract(&erased).mapped()] = nullptr; });
  }
}

}  // namespace onward
