#include "training/parallel/cuts.h"

#include <numeric>

#include "ops/training/training.h"
#include "training/parallel/stages.h"

namespace onward::training {
namespace {

/// These sizes stand in for the axes that a model leaves open, since no batch has been seen.
constexpr int64_t kUsualRows = 4;
constexpr int64_t kUsualLength = 128;

// Costs are in the operations that a product could do in the same time, forward and backward.
constexpr double kPerOperation = 3;
constexpr double kPerElement = 60;
/// Its gradient is made, added to the sum, and copied.
constexpr double kPerWeight = 100;
constexpr double kPerSentElement = 200;

void assume_sizes(Graph& graph) {
  for (Value* input : graph.inputs()) {
    if (!input->facts.shape) continue;
    for (size_t axis = 0; Dim & size : *input->facts.shape) {
      if (!size.is_constant()) size = axis == 0 ? kUsualRows : kUsualLength;
      ++axis;
    }
  }
  try {
    infer(graph);
  } catch (const Error&) {
    // The model wants other sizes. The later nodes are then weighed by what was known before.
  }
}

double elements_of(const Value& value) {
  double count = 1;
  for (const Dim& size : value.facts.shape.value_or(Dims()))
    count *= static_cast<double>(size.is_constant() ? size.value() : kUsualRows);
  return count;
}

double operations_of(const Node& node) {
  std::vector<const Facts*> inputs;
  std::vector<Facts> outputs;
  for (const Value* x : node.inputs()) inputs.push_back(x != nullptr ? &x->facts : nullptr);
  for (const Value* y : node.outputs()) outputs.push_back(y->facts);
  const bool is_concrete =
      std::ranges::all_of(inputs,
                          [](const Facts* x) { return x == nullptr || x->static_shape(); }) &&
      std::ranges::all_of(outputs, [](const Facts& y) { return y.static_shape().has_value(); });
  return node.op().flops && is_concrete ? node.op().flops(Inference(node, inputs, outputs)) : 0;
}

/// A cut_point is the gap after a placed node.
class CutPoints {
 public:
  explicit CutPoints(const Recipe& recipe) : step_(import_step(recipe)) {
    Graph& graph = step_.graph();
    for (const Node& node : graph.nodes()) {
      for (const Value* y : node.outputs()) names_.insert(y->name);
    }
    names_.erase("");
    add_loss(step_, recipe);
    optimize(step_, recipe);
    assume_sizes(graph);
    Values trained;
    for (const Weight& weight : recipe.model.weights()) {
      if (weight.role == Weight::Role::kTrained) trained.push_back(step_.variables.at(weight.name));
    }
    weigh(trained);
    find_crossings(trained);
  }

  std::vector<Strings> choose(int stages) const {
    std::vector<size_t> open;
    for (size_t i = 0; i + 1 < nodes_.size(); ++i) {
      if (blocked_[i] == 0 && is_named(*nodes_[i]->output()) &&
          last_reader(*nodes_[i]->output(), i) > i)
        open.push_back(i);
    }
    require(std::ssize(open) >= stages - 1,
            "the model can be cut into at most {} stages; lower 'pipeline_stages'",
            open.size() + 1);
    std::vector<Strings> cuts;
    double done = 0;
    for (auto first = open.begin(); stages > 1; --stages) {
      const double goal = done + (work_.back() - done) / stages;
      const auto best = std::ranges::min_element(
          first, open.end() - (stages - 2), {},
          [&](size_t i) { return std::abs(work_[i] - goal) + kPerSentElement * sent_[i]; });
      cuts.push_back(names_at(*best));
      done = work_[*best];
      first = best + 1;
    }
    return cuts;
  }

 private:
  bool is_named(const Value& value) const { return names_.contains(value.name); }

  size_t last_reader(const Value& value, size_t cut_point) const {
    for (const Use& use : value.uses()) {
      if (!use.node->op().is(kReadsShape)) cut_point = std::max(cut_point, indices_.at(use.node));
    }
    return value.is_graph_output() ? nodes_.size() - 1 : cut_point;
  }

  /// What follows from weights alone counts towards the next placed node.
  void weigh(const Values& trained) {
    const NodeSet placed = placed_nodes(step_);
    const std::unordered_set<const Value*> weights(trained.begin(), trained.end());
    double work = 0;
    for (const Node& node : step_.graph().nodes()) {
      work += kPerOperation * operations_of(node);
      for (const Value* y : node.outputs())
        work += node.op().is(kView) ? 0 : kPerElement * elements_of(*y);
      if (node.is(ops::kCrossEntropy)) work += kPerElement * elements_of(*node.input(0));
      for (const Value* x : node.inputs())
        work += weights.contains(x) ? kPerWeight * elements_of(*x) : 0;
      if (!placed.contains(&node)) continue;
      indices_[&node] = nodes_.size();
      nodes_.push_back(&node);
      work_.push_back(work);
    }
  }

  void find_crossings(const Values& trained) {
    const auto varying = dependents(step_.graph(), trained);
    sent_.resize(nodes_.size());
    blocked_.resize(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const Value* y : nodes_[i]->outputs()) {
        const size_t last = last_reader(*y, i);
        const int blocks = can_cross(*y, varying.contains(y)) ? 0 : 1;
        sent_[i] += elements_of(*y), sent_[last] -= elements_of(*y);
        blocked_[i] += blocks, blocked_[last] -= blocks;
      }
    }
    std::partial_sum(sent_.begin(), sent_.end(), sent_.begin());
    std::partial_sum(blocked_.begin(), blocked_.end(), blocked_.begin());
  }

  /// Returns the values that cross there, except shapes and what the cut point's own node needs
  /// anyway.
  Strings names_at(size_t cut_point) const {
    const NodeSet needed =
        nodes_needed({nodes_[cut_point]->output()}, {}, [](const Value&) { return false; });
    Strings names = {nodes_[cut_point]->output()->name};
    for (size_t i = 0; i < cut_point; ++i) {
      for (const Value* y : nodes_[i]->outputs()) {
        if (!needed.contains(nodes_[i]) && is_named(*y) && is_float(y->dtype()) &&
            last_reader(*y, i) > cut_point)
          names.push_back(y->name);
      }
    }
    return names;
  }

  StepGraph step_;
  /// These are the names in the model's file.
  std::set<std::string> names_;
  std::vector<const Node*> nodes_;
  std::unordered_map<const Node*, size_t> indices_;
  // These have an entry for each cut point.
  std::vector<double> work_;
  std::vector<double> sent_;
  std::vector<int> blocked_;
};

}  // namespace

std::vector<Strings> choose_cuts(const Recipe& recipe, int stages) {
  return stages > 1 ? CutPoints(recipe).choose(stages) : std::vector<Strings>();
}

}  // namespace onward::training
