#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace onward {
namespace {

/// Smaller constants outlive their last use, so that a pass may keep them in a table.
constexpr size_t kKeptConstantBytes = 1024;

bool is_dead(const Node& node) {
  return std::ranges::none_of(node.outputs(), &Value::is_used) && !node.has_effect();
}

void release_if_unused(Value& value) {
  if (!value.is_used() && value.constant() != nullptr &&
      value.constant()->byte_size() > kKeptConstantBytes) {
    value.facts.constant.reset();
  }
}

}  // namespace

Node* Graph::next(const Node& node) {
  const auto it = std::next(node.position_);
  return it == nodes_.end() ? nullptr : &*it;
}

Node* Graph::previous(const Node& node) {
  return node.position_ == nodes_.begin() ? nullptr : &*std::prev(node.position_);
}

Value* Graph::add_input(std::string name, Facts facts) {
  Value& value = values_.emplace_back();
  value.name = std::move(name);
  value.facts = std::move(facts);
  return inputs_.emplace_back(&value);
}

Value* Graph::add_constant(Tensor tensor, std::string name) {
  Value& value = values_.emplace_back();
  value.name = std::move(name);
  value.facts = Facts::of_constant(std::move(tensor));
  return &value;
}

void Graph::add_output(Value* value) {
  outputs_.push_back(value);
  ++value->output_uses_;
}

Node& Graph::insert(Node* before, const OpDef& op, const Values& inputs, Attributes attributes,
                    size_t output_count) {
  const auto position = nodes_.emplace(before != nullptr ? before->position_ : nodes_.end(), op,
                                       std::move(attributes));
  Node& node = *position;
  node.position_ = position;
  size_t count = inputs.size();
  while (count > 0 && inputs[count - 1] == nullptr) --count;
  node.inputs_.resize(count);
  node.use_slots_.resize(count);
  for (size_t i = 0; i < count; ++i) link(node, i, inputs[i]);
  for (size_t i = 0; i < output_count; ++i) {
    node.outputs_.emplace_back(&values_.emplace_back())->producer_ = &node;
  }
  return node;
}

void Graph::set_outputs(const Values& values) {
  const Values old = std::exchange(outputs_, Values(values));
  for (Value* value : old) --value->output_uses_;
  for (Value* value : outputs_) ++value->output_uses_;
}

void Graph::move_output_last(size_t i) {
  const auto output = outputs_.begin() + static_cast<ptrdiff_t>(i);
  std::rotate(output, output + 1, outputs_.end());
}

void Graph::make_input(Value* value) {
  value->facts = {value->facts.type, value->facts.shape};
  std::erase(inputs_, value);
  inputs_.push_back(value);
}

void Graph::make_constant(Value* input, Tensor tensor) {
  std::erase(inputs_, input);
  input->facts = Facts::of_constant(std::move(tensor));
}

void Graph::remove_input(size_t i) {
  inputs_[i]->facts.constant.reset();
  inputs_.erase(inputs_.begin() + static_cast<ptrdiff_t>(i));
}

Value* Graph::find_constant(std::string_view name) {
  const auto it = std::ranges::find_if(
      values_, [&](const Value& value) { return value.constant() && value.name == name; });
  return it == values_.end() ? nullptr : &*it;
}

void Graph::link(Node& node, size_t i, Value* value) {
  node.inputs_[i] = value;
  if (value == nullptr) return;
  node.use_slots_[i] = value->uses_.size();
  value->uses_.push_back({&node, static_cast<int>(i)});
}

void Graph::unlink(Node& node, size_t i) {
  Value* value = std::exchange(node.inputs_[i], nullptr);
  if (value == nullptr) return;
  const Use last = value->uses_.back();
  value->uses_[node.use_slots_[i]] = last;
  last.node->use_slots_[last.input] = node.use_slots_[i];
  value->uses_.pop_back();
}

void Graph::set_input(Node& node, size_t i, Value* value) {
  unlink(node, i);
  link(node, i, value);
}

void Graph::remove_input(Node& node, size_t i) {
  Value* removed = node.inputs_[i];
  for (; i + 1 < node.inputs_.size(); ++i) set_input(node, i, node.inputs_[i + 1]);
  unlink(node, i);
  node.inputs_.pop_back();
  node.use_slots_.pop_back();
  if (removed != nullptr) release_if_unused(*removed);
}

void Graph::replace_uses(Value* old_value, Value* new_value) {
  if (old_value == new_value) return;
  while (!old_value->uses_.empty()) {
    const Use use = old_value->uses_.back();
    set_input(*use.node, use.input, new_value);
  }
  if (old_value->is_graph_output()) {
    std::ranges::replace(outputs_, old_value, new_value);
    new_value->output_uses_ += std::exchange(old_value->output_uses_, 0);
  }
  if (new_value->name.empty()) new_value->name = old_value->name;
}

void Graph::erase(Node& node, FunctionRef<void(const Node&)> before_erasing) {
  std::vector<Node*> dead = {&node};
  while (!dead.empty()) {
    Node& current = *dead.back();
    dead.pop_back();
    before_erasing(current);
    for (size_t i = 0; i < current.inputs_.size(); ++i) {
      Value* input = current.inputs_[i];
      unlink(current, i);
      if (input == nullptr || input->is_used()) continue;
      release_if_unused(*input);
      if (input->producer_ != nullptr && is_dead(*input->producer_)) {
        dead.push_back(input->producer_);
      }
    }
    for (Value* output : current.outputs_) *output = Value();
    nodes_.erase(current.position_);
  }
}

void Graph::discard(Node& node) {
  for (size_t i = 0; i < node.inputs_.size(); ++i) unlink(node, i);
  for (Value* output : node.outputs_) *output = Value();
  nodes_.erase(node.position_);
}

void Graph::erase_dead_nodes() {
  for (Node* node = first(); node != nullptr;) {
    Node& current = *std::exchange(node, next(*node));
    if (is_dead(current)) erase(current, [](const Node&) {});
  }
  for (Value& value : values_) release_if_unused(value);
}

void Graph::own_constants() {
  for_each_graph([](Graph& graph) {
    for (Value& value : graph.values_) {
      release_if_unused(value);
      if (value.constant()) value.facts.constant = value.constant()->owned();
    }
  });
}

void Graph::for_each_graph(FunctionRef<void(Graph&)> visit) {
  visit(*this);
  for (Node& node : nodes_) {
    for (const Subgraph& subgraph : node.subgraphs) subgraph.graph->for_each_graph(visit);
  }
}

}  // namespace onward
