#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "passes/queries.h"
#include "training/passes.h"

namespace onward::training {
namespace {

/// Returns the forward nodes whose results depend on the contents of both the batch and the
/// weights. What else a step computes is small, or shared by all layers.
std::vector<const Node*> activation_nodes(const Graph& graph, const Node& last_forward,
                                          const Values& weights) {
  enum : uint8_t { kBatch = 1, kWeights = 2 };
  std::unordered_map<const Value*, int> sources;
  for (const Value* input : graph.inputs()) sources[input] = kBatch;
  for (const Value* weight : weights) sources[weight] = kWeights;
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes()) {
    int own = 0;
    for (const Value* input : node.inputs()) own |= node.op().is(kReadsShape) ? 0 : sources[input];
    for (const Value* output : node.outputs()) sources[output] = own;
    if (own == (kBatch | kWeights)) nodes.push_back(&node);
    if (&node == &last_forward) break;
  }
  return nodes;
}

class Recomputation {
 public:
  explicit Recomputation(std::vector<const Node*> nodes) : nodes_(std::move(nodes)) {
    for (size_t i = 0; i < nodes_.size(); ++i) positions_[nodes_[i]] = i;
    choose_cuts();
  }

  /// Has a node of the backward pass read copies.
  void redirect(Graph& graph, Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.input(i);
      const auto position =
          input != nullptr ? positions_.find(input->producer()) : positions_.end();
      if (position == positions_.end() || node.op().is(kReadsShape) ||
          is_stored(*input, position->second))
        continue;
      if (!copies_.contains(input)) copy_section(graph, node, position->second);
      graph.set_input(node, i, copies_.at(input));
    }
  }

 private:
  /// Returns the position of the value's last reader among the nodes, or `position` itself if that
  /// is later.
  size_t last_reader(const Value& value, size_t position) const {
    for (const Use& use : value.uses()) {
      if (const auto it = positions_.find(use.node); it != positions_.end())
        position = std::max(position, it->second);
    }
    return position;
  }

  /// Keeping n values takes least with the root of n sections. Each cut is the narrowest near its
  /// share.
  void choose_cuts() {
    std::vector<int> crossing(nodes_.size() + 1);
    std::vector<size_t> kept;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const Value* y : nodes_[i]->outputs()) {
        ++crossing[i + 1];
        --crossing[last_reader(*y, i) + 1];
        const auto is_backward = [&](const Use& use) {
          return !positions_.contains(use.node) && !use.node->op().is(kReadsShape);
        };
        if (std::ranges::any_of(y->uses(), is_backward)) kept.push_back(i);
      }
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
    const auto sections = static_cast<size_t>(std::sqrt(static_cast<double>(kept.size())));
    const auto share = [&](size_t halves) { return kept[halves * kept.size() / (2 * sections)]; };
    for (size_t k = 1; k < sections; ++k) {
      const auto cost = [&](size_t at) {
        return std::pair(crossing[at], std::max(at, share(2 * k)) - std::min(at, share(2 * k)));
      };
      size_t best = share(2 * k);
      for (size_t at = share(2 * k - 1) + 1; at <= share(2 * k + 1); ++at)
        best = cost(at) < cost(best) ? at : best;
      cuts_.push_back(std::max(best, cuts_.back()));
    }
  }

  /// The last section's values are needed at once.
  bool is_stored(const Value& value, size_t position) const {
    const auto end = std::ranges::upper_bound(cuts_, position);
    return end == cuts_.end() || last_reader(value, position) >= *end || value.is_graph_output() ||
           nodes_[position]->has_effect();
  }

  void copy_section(Graph& graph, Node& before, size_t position) {
    const auto end = std::ranges::upper_bound(cuts_, position);
    for (size_t i = *(end - 1); i < *end; ++i) {
      const Node& node = *nodes_[i];
      if (node.has_effect()) continue;
      Values inputs = node.inputs();
      for (Value*& input : inputs) {
        if (const auto copy = copies_.find(input); copy != copies_.end()) input = copy->second;
      }
      Node& copy = Builder(graph, &before).copy(node, inputs);
      copy.replica = 1;
      for (size_t k = 0; k < node.outputs().size(); ++k) {
        if (!is_stored(*node.output(k), i)) copies_[node.output(k)] = copy.output(k);
      }
    }
  }

  std::vector<const Node*> nodes_;
  std::unordered_map<const Node*, size_t> positions_;
  /// Holds where each section starts.
  std::vector<size_t> cuts_ = {0};
  std::unordered_map<const Value*, Value*> copies_;
};

/// A gated MLP then keeps two of its five wide tensors, and a norm keeps its input alone.
class CheapRecomputation {
 public:
  CheapRecomputation(const std::vector<const Node*>& nodes, const Graph& graph,
                     const Node& last_forward) {
    std::unordered_set<const Value*> available;
    for (auto node = graph.nodes().rbegin(); &*node != &last_forward; ++node) {
      if (!node->op().is(kReadsShape))
        available.insert(node->inputs().begin(), node->inputs().end());
    }
    const std::unordered_set<const Node*> activations(nodes.begin(), nodes.end());
    // The matrices of an adapter that are joined for one product are joined again.
    for (const Node& node : graph.nodes()) {
      if (&node == &last_forward) break;
      if (!activations.contains(&node) && is_one_of(node, {"Concat", "Mul", "Pad", "Transpose"}) &&
          node.output()->rank() == 2 && is_float(node.output()->dtype()))
        copies_[node.output()] = nullptr;
    }
    const auto is_at_hand = [&](const Value* x) {
      return x == nullptr || available.contains(x) || !activations.contains(x->producer());
    };
    for (const Node* node : nodes) {
      // An Expand's input is the smaller, as where heads share their keys.
      if (!is_cheap(*node) ||
          (!node->is("Expand") && !std::ranges::all_of(node->inputs(), is_at_hand)))
        continue;
      available.insert(node->output());
      copies_[node->output()] = nullptr;
    }
  }

  /// Returns what a node of the backward pass is to read in the place of a value.
  Value* copy_for(Graph& graph, Node& reader, Value* value) {
    const auto copy = copies_.find(value);
    if (copy == copies_.end()) return value;
    if (copy->second != nullptr) return copy->second;
    Values inputs = value->producer()->inputs();
    for (Value*& input : inputs) input = copy_for(graph, reader, input);
    Node& node = Builder(graph, &reader).copy(*value->producer(), inputs);
    node.replica = 1;
    return copy->second = node.output();
  }

 private:
  static bool is_cheap(const Node& node) {
    return !node.has_effect() &&
           (node.op().is(kElementwise | kView) ||
            is_one_of(node, {"Expand", "LayerNormalization", "RMSNormalization", "Transpose"}));
  }

  /// Holds the values to compute again, each with its copy once there is one.
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace

void recompute_cheap_activations(Graph& graph, const Node& last_forward, const Values& weights) {
  CheapRecomputation cheap(activation_nodes(graph, last_forward, weights), graph, last_forward);
  for (Node* node = graph.next(last_forward); node != nullptr; node = graph.next(*node)) {
    for (size_t i = 0; i < node->inputs().size() && !node->op().is(kReadsShape); ++i)
      graph.set_input(*node, i, cheap.copy_for(graph, *node, node->input(i)));
  }
}

void recompute_activations(Graph& graph, const Node& last_forward, const Values& weights) {
  Recomputation recomputation(activation_nodes(graph, last_forward, weights));
  for (Node* node = graph.next(last_forward); node != nullptr; node = graph.next(*node)) {
    recomputation.redirect(graph, *node);
  }
}

}  // namespace onward::training
