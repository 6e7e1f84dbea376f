// Switching Dropout and BatchNormalization on.
//
// A subgraph's gradient computes the subgraph again, so it must hold no random node. Instead it
// captures one random key, and derives the keys of its Dropouts from that. The statistics go into a
// subgraph and come out changed, so only the branch that is taken changes them, and each trip does.

#include <unordered_map>

#include "base/error.h"
#include "ops/decomposition.h"
#include "ops/normalization/backward.h"
#include "ops/random/dropout.h"
#include "ops/training/training.h"
#include "passes/passes.h"
#include "training/passes.h"

namespace onward::training {
namespace {

/// Origins knows which statistics some of a graph's inputs are, by their names.
class Origins {
 public:
  void add(const Value* input, std::string name) { names_[input] = std::move(name); }

  /// Returns the statistic that a value is, or is a copy of. The result is empty if there is none.
  std::string of(const Value* value) const {
    while (value != nullptr && (value->produced_by("Cast") || value->produced_by("Identity")))
      value = value->producer()->input(0);
    const auto found = names_.find(value);
    return found != names_.end() ? found->second : std::string();
  }

  /// Returns the origins within a subgraph whose `inputs` end with the node's captures.
  Origins within(const Node& node, const Values& inputs) const {
    Origins inner;
    for (int i = 1; i <= node.capture_count; ++i)
      inner.add(*(inputs.end() - i), of(*(node.inputs().end() - i)));
    return inner;
  }

  bool is_idle_batch_norm(const Node& node) const {
    return node.is("BatchNormalization") && !node.flag("training_mode") &&
           !of(node.input(3)).empty() && !of(node.input(4)).empty();
  }

 private:
  std::unordered_map<const Value*, std::string> names_;
};

bool is_idle_dropout(const Node& node) { return node.is("Dropout") && node.input(2) == nullptr; }

/// Needs lists what a node's subgraphs need from outside once they are switched to training.
struct Needs {
  bool key = false;
  std::set<std::string> statistics;

  void add(const Node& node, const Origins& origins) {
    for (const auto& [name, graph] : node.subgraphs) {
      const Origins inner = origins.within(node, graph->inputs());
      for (const Node& each : graph->nodes()) {
        key |= is_idle_dropout(each);
        if (inner.is_idle_batch_norm(each))
          statistics.insert({inner.of(each.input(3)), inner.of(each.input(4))});
        add(each, inner);
      }
    }
  }
};

/// Returns another key for each `number`. The factors are odd and have no pattern, so that keys
/// differ widely, and it matters in which order they are derived.
Expr derived_key(Expr key, Expr number) {
  const auto pair = [&](uint32_t first, uint32_t second) {
    return key.builder().constant(Tensor::of(std::vector{first, second}));
  };
  return key * pair(0x2C1B3C6D, 0x297A2D39) +
         (number + 1).cast(DType::kUInt32) * pair(0x9E3779B1, 0x85EBCA77);
}

struct ModeSwitch {
  /// These variables hold the statistics.
  std::map<std::string, Value*> statistics;
  bool unbiased;
  const Evaluator& evaluate;
};

/// A Switch turns one graph's nodes to training. The latest value of each statistic that changes is
/// one of its last outputs, so that it stays alive and follows its replacements.
class Switch {
 public:
  /// `key` is null in the main graph, which draws its own.
  Switch(Graph& graph, const ModeSwitch& mode, Origins origins, Value* key)
      : graph_(graph),
        mode_(mode),
        origins_(std::move(origins)),
        key_(key),
        own_outputs_(graph.outputs().size()) {}

  void start_statistic(const std::string& name, Value* value) {
    changed_.push_back(name);
    graph_.add_output(value);
  }

  /// Returns the names of the statistics that have become outputs.
  Strings run() && {
    Rules rules = folding_rules(mode_.evaluate);
    const auto rule = [&](auto method) {
      return [this, method](Builder& b, const Node& node) { return (this->*method)(b, node); };
    };
    rules.insert(rules.begin(), {"live_subgraphs", {}, rule(&Switch::control_flow)});
    rules.push_back({"live_dropout", {"Dropout"}, rule(&Switch::dropout)});
    rules.push_back({"live_batch_norm", {"BatchNormalization"}, rule(&Switch::batch_norm)});
    graph_.erase_dead_nodes();
    rewrite(graph_, rules, {});
    return std::move(changed_);
  }

 private:
  Expr next_key(Builder& b) {
    return key_ != nullptr ? derived_key(b(key_), b.integer(keys_++)) : b.op(ops::kRandomKey, {});
  }

  size_t position_of(const std::string& statistic) {
    const size_t index = std::ranges::find(changed_, statistic) - changed_.begin();
    if (index == changed_.size()) start_statistic(statistic, mode_.statistics.at(statistic));
    return own_outputs_ + index;
  }

  Value* latest(const std::string& statistic) {
    const size_t position = position_of(statistic);
    return graph_.outputs()[position];
  }

  void change(const std::string& statistic, Value* value) {
    const size_t position = position_of(statistic);
    Values outputs = graph_.outputs();
    outputs[position] = value;
    graph_.set_outputs(outputs);
  }

  Replacement dropout(Builder& b, const Node& node) {
    if (!is_idle_dropout(node)) return {};
    const Expr x = b(node.input(0));
    const std::optional<double> ratio = node.input(1) != nullptr ? node.input(1)->scalar() : 0.5;
    if (ratio == 0.0) return decompose(b, node);
    if (!ratio || !(*ratio > 0 && static_cast<float>(*ratio) < 1)) {
      return b.copy(node, {x, node.input(1), b.scalar(DType::kBool, 1)}).outputs();
    }
    const Expr key = next_key(b);
    const auto dropped = [&](Expr y) {
      return b.op(ops::kKeyedDropout, {y, key}, {{"ratio", *ratio}});
    };
    return Values{dropped(x),
                  dropped(ops::filled(b, DType::kFloat32, 1, {x.dims()})).cast(DType::kBool)};
  }

  Replacement batch_norm(Builder& b, const Node& node) {
    if (!origins_.is_idle_batch_norm(node)) return {};
    const Expr given = ops::widened(b(node.input(0)));
    // What a Loop carries has no known rank, and the gradient needs one.
    const Expr x = given->rank() < 0 ? given.reshape({0, 0, -1}) : given;
    Values inputs = {x};
    for (size_t i = 1; i < 5; ++i) inputs.push_back(b(node.input(i)).cast(x->dtype()));
    Values moments = b.node(ops::kChannelMoments, {x}, {}, 2);
    const Expr count = (x.dim(0) * x.dims(2).then("ReduceProd")).cast(x->dtype());
    if (mode_.unbiased)
      moments[1] = b(moments[1]) * (count / (count - 1).with("Max", count.like(1)));
    const double momentum = node.real("momentum");
    for (size_t i = 0; i < 2; ++i) {
      const std::string name = origins_.of(node.input(3 + i));
      const Expr old = b(latest(name));
      const Expr moment = b(moments[i]).then(ops::kStopGradient).cast(old->dtype());
      change(name, old * momentum + moment * (1 - momentum));
    }
    const Expr y = b.op("BatchNormalization", inputs,
                        {{"epsilon", node.real("epsilon")}, {"training_mode", 1}});
    return (given->rank() < 0 ? y.reshape_to(given.dims()) : y).cast(node.output()->dtype());
  }

  /// An If captures the statistics, and a Loop carries them. The key is the last capture.
  Replacement control_flow(Builder& b, const Node& node) {
    Needs needs;
    needs.add(node, origins_);
    if (!needs.key && needs.statistics.empty()) return {};
    const bool is_loop = node.is("Loop");
    if (!is_loop && !node.is("If")) {
      fail(ErrorCode::kNotImplemented,
           "a Dropout or a BatchNormalization within it cannot be trained; move that out");
    }
    Values inputs(node.inputs().begin(), node.inputs().end() - node.capture_count);
    if (is_loop && inputs.size() < 2) inputs.resize(2);
    const auto before = std::ssize(is_loop ? inputs : node.outputs()) - (is_loop ? 2 : 0);
    const auto count = std::ssize(needs.statistics);
    for (const std::string& name : needs.statistics) inputs.push_back(latest(name));
    inputs.insert(inputs.end(), node.inputs().end() - node.capture_count, node.inputs().end());
    if (needs.key) inputs.push_back(next_key(b));

    std::vector<Subgraph> subgraphs;
    for (const auto& [name, graph] : node.subgraphs)
      subgraphs.push_back({name, switched(node, *graph, needs, before + (is_loop ? 1 : 0))});
    const size_t outputs = subgraphs[0].graph->outputs().size() - (is_loop ? 1 : 0);
    const auto captures = node.capture_count + (needs.key ? 1 : 0) + (is_loop ? 0 : count);
    Values results = b.node(node.op().name, inputs, node.attributes(), outputs,
                            std::move(subgraphs), static_cast<int>(captures));
    for (auto result = results.begin() + before; const std::string& name : needs.statistics)
      change(name, b(*result++).reshape(mode_.statistics.at(name)->facts.static_shape().value()));
    results.erase(results.begin() + before, results.begin() + before + count);
    return results;
  }

  /// The statistics come in before the captures, and go out after `outputs_before` others.
  std::unique_ptr<Graph> switched(const Node& node, const Graph& old, const Needs& needs,
                                  ptrdiff_t outputs_before) const {
    auto graph = std::make_unique<Graph>(graph_.ops(), true);
    Builder b(*graph);
    Values arguments;
    for (const Value* own : std::span(old.inputs()).first(old.inputs().size() - node.capture_count))
      arguments.push_back(graph->add_input(own->name, own->facts));
    Values statistics;
    for (const std::string& name : needs.statistics)
      statistics.push_back(graph->add_input({}, mode_.statistics.at(name)->facts));
    for (const Value* capture : std::span(node.inputs()).last(node.capture_count))
      arguments.push_back(graph->add_input(capture->name, capture->facts));
    Value* key = needs.key ? graph->add_input({}, {{DType::kUInt32}, Dims{2}}) : nullptr;
    if (key != nullptr && node.is("Loop")) key = derived_key(b(key), b(arguments[0]));

    // As the first output, the key outlasts the rewrite.
    const ptrdiff_t pinned = key != nullptr ? 1 : 0;
    if (key != nullptr) graph->add_output(key);
    for (Value* output : b.inline_graph(old, arguments)) graph->add_output(output);
    Switch inner(*graph, mode_, origins_.within(node, arguments), key);
    for (auto value = statistics.begin(); const std::string& name : needs.statistics)
      inner.start_statistic(name, *value++);
    std::move(inner).run();

    Values outputs(graph->outputs().begin() + pinned, graph->outputs().end());
    std::rotate(outputs.begin() + outputs_before, outputs.end() - std::ssize(statistics),
                outputs.end());
    graph->set_outputs(outputs);
    graph->erase_dead_nodes();
    return graph;
  }

  Graph& graph_;
  const ModeSwitch& mode_;
  Origins origins_;
  Value* key_;
  int64_t keys_ = 0;
  size_t own_outputs_;
  Strings changed_;
};

}  // namespace

Strings switch_to_training(Graph& graph, const std::set<std::string>& statistics, bool unbiased,
                           const Evaluator& evaluate) {
  ModeSwitch mode = {{}, unbiased, evaluate};
  Origins origins;
  for (Value* input : graph.inputs()) {
    if (!statistics.contains(input->name)) continue;
    mode.statistics[input->name] = input;
    origins.add(input, input->name);
  }
  return Switch(graph, mode, std::move(origins), nullptr).run();
}

}  // namespace onward::training
