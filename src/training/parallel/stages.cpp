#include "training/parallel/stages.h"

#include "training/parallel/loss_share.h"

namespace onward::training {

NodeSet placed_nodes(const StepGraph& step) {
  NodeSet placed;
  for (const Node& node : step.graph().nodes()) {
    const auto is_placed_input = [&](const Value* x) {
      if (x == nullptr || x->producer() != nullptr)
        return x != nullptr && placed.contains(x->producer());
      return !node.op().is(kReadsShape) && x->constant() == nullptr &&
             !step.variables.contains(x->name) && x->name != kControlFeed;
    };
    if (node.has_effect() || std::ranges::any_of(node.inputs(), is_placed_input))
      placed.insert(&node);
  }
  return placed;
}

// Gradients pass through quantized codes, but only as far as the graph has their scales.
bool can_cross(const Value& value, bool varies) {
  const DType dtype = value.dtype();
  const bool is_code = dtype != DType::kBool && size_of(dtype) <= (is_float(dtype) ? 1U : 2U);
  return value.facts.type.is_tensor() && !value.facts.type.optional && dtype != DType::kString &&
         !(varies && is_code);
}

Stages::Stages(const Recipe& recipe, Mode mode, const std::vector<Strings>& cuts)
    : whole_(import_step(recipe, mode == Mode::kPrediction)) {
  Graph& graph = whole_.graph();
  std::vector<Values> ends(cuts.size());
  std::ranges::transform(cuts, ends.begin(), [&](const Strings& names) { return find_cut(names); });
  if (mode != Mode::kPrediction) {
    inputs_ = add_loss(whole_, recipe);
    counter_ = share_loss(whole_);
  }
  // As outputs, the cuts stay alive and follow their replacements.
  const auto result_count = std::ssize(graph.outputs());
  for (const Values& end : ends) std::ranges::for_each(end, [&](Value* x) { graph.add_output(x); });
  if (mode == Mode::kTraining) {
    statistics_ = start_training(whole_, recipe);
  } else {
    optimize(whole_, recipe);
  }
  Values outputs = graph.outputs();
  auto next = outputs.begin() + result_count;
  for (Values& end : ends) std::ranges::generate(end, [&] { return *next++; });
  results_.assign(outputs.begin(), outputs.begin() + result_count);
  moments_.assign(next, outputs.end());
  assign(ends);
  outputs.erase(outputs.begin() + result_count, next);
  graph.set_outputs(outputs);
  graph.erase_dead_nodes();
  pull_back();
  find_crossings(static_cast<int>(cuts.size()) + 1);
}

Values Stages::find_cut(const Strings& names) const {
  Values values;
  for (const std::string& name : names) {
    Value*& found = values.emplace_back();
    for (const Node& node : whole_.graph().nodes()) {
      for (Value* y : node.outputs()) found = y->name == name && !name.empty() ? y : found;
    }
    require(found != nullptr,
            "no node of the model's main graph has an output '{}' to cut at; check 'cuts', or "
            "leave it out",
            name);
  }
  return values;
}

void Stages::assign(const std::vector<Values>& cuts) {
  const NodeSet placed = placed_nodes(whole_);
  for (int stage = 0; stage < std::ssize(cuts); ++stage) {
    const NodeSet own = nodes_needed(cuts[stage], {}, [&](const Value& x) {
      return !placed.contains(x.producer()) || stages_.contains(x.producer());
    });
    require(!own.empty(),
            "the cut at '{}' leaves its stage nothing to do; name values that follow from the "
            "model's inputs, in the model's order",
            cuts[stage][0]->name);
    for (const Node* node : own) stages_[node] = stage;
  }
  for (const Node* node : placed) stages_.try_emplace(node, static_cast<int>(cuts.size()));
}

/// A tensor should not travel just to have its shape or its moments found.
void Stages::pull_back() {
  NodeSet effects;
  for (const Node& node : whole_.graph().nodes()) {
    if (node.has_effect()) effects.insert(&node);
  }
  const NodeSet needed = nodes_needed(results_, effects, [](const Value&) { return false; });
  for (const Node& node : whole_.graph().nodes()) {
    const auto own = stages_.find(&node);
    if (own == stages_.end() || (needed.contains(&node) && !node.op().is(kReadsShape))) continue;
    own->second = 0;
    for (const Value* x : node.inputs()) {
      if (x != nullptr) own->second = std::max(own->second, stage_of(*x));
    }
  }
}

/// Returns the value's stage, or the first stage if any can compute it.
int Stages::stage_of(const Value& value) const {
  const auto it = stages_.find(value.producer());
  return it != stages_.end() ? it->second : 0;
}

void Stages::find_crossings(int count) {
  crossings_.resize(count);
  for (const Node& node : whole_.graph().nodes()) {
    if (!stages_.contains(&node)) continue;
    for (Value* y : node.outputs()) {
      int last = std::ranges::count(results_, y) > 0 ? count - 1 : 0;
      for (const Use& use : y->uses()) last = std::max(last, stages_.at(use.node));
      for (int stage = stages_.at(&node) + 1; stage <= last; ++stage)
        crossings_[stage].push_back(y);
    }
  }
  crossings_.push_back(results_);
}

std::vector<size_t> Stages::moments_of(int stage) const {
  std::vector<size_t> positions;
  for (size_t i = 0; i < moments_.size(); ++i) {
    if (stage_of(*moments_[i]) == stage) positions.push_back(i);
  }
  return positions;
}

StepGraph Stages::stage(int index) const {
  Values outputs = crossings_[index + 1];
  for (const size_t i : moments_of(index)) outputs.push_back(moments_[i]);
  NodeSet effects;
  for (const Node& node : whole_.graph().nodes()) {
    if (node.has_effect() && stages_.at(&node) == index) effects.insert(&node);
  }
  return excerpt(whole_, outputs, effects, crossings_[index], kReceived);
}

}  // namespace onward::training
