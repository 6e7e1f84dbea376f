#include "runtime/locator.h"

#include <algorithm>

namespace onward {
namespace {

using MaybeDevice = std::optional<int>;

bool is_control_flow(const Node& node) { return node.is("If") || node.is("Loop"); }

/// Only a tensor can lie on another device than the host.
bool can_leave_host(const Value& value) {
  return value.facts.type.is_tensor() && !value.facts.type.optional;
}

/// Returns the device that serves two wishes. That is the host if they differ.
MaybeDevice common(MaybeDevice a, MaybeDevice b) {
  return !a ? b : !b || a == b ? a : Environment::kHost;
}

}  // namespace

int Locator::device_of(const Node& node) const {
  return node.op().is(kDynamic | kMacro) ? Environment::kHost
                                         : environment_.device_of(node.provider);
}

int Locator::device_of(const Use& use) {
  const Node& node = *use.node;
  if (is_control_flow(node)) return boundary_of(node).inputs[use.input];
  return node.op().signature.is_read_by_host(use.input) ? Environment::kHost : device_of(node);
}

int Locator::device_of_output(const Node& node, size_t i) {
  return is_control_flow(node) ? boundary_of(node).outputs[i].value_or(Environment::kHost)
                               : device_of(node);
}

MaybeDevice Locator::reading_device(const Value& value) {
  if (!can_leave_host(value)) return Environment::kHost;
  MaybeDevice device;
  for (std::vector<const Value*> pending = {&value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    for (const Use& use : next->uses()) {
      if (use.node->op().is(kView) && use.input == 0) {
        pending.push_back(use.node->output());
      } else if (!use.node->op().is(kReadsShape)) {
        device = common(device, device_of(use));
      }
    }
  }
  return device;
}

MaybeDevice Locator::writing_device(const Value& value) {
  if (!can_leave_host(value)) return Environment::kHost;
  const Value* source = &value;
  while (source->producer() != nullptr && source->producer()->op().is(kView))
    source = source->producer()->input(0);
  const Node* node = source->producer();
  if (node == nullptr) return std::nullopt;
  return device_of_output(*node,
                          std::ranges::find(node->outputs(), source) - node->outputs().begin());
}

Boundary Locator::boundary_of(const Graph& graph, std::span<const VariableLink> variables) {
  Boundary boundary = {std::vector(graph.inputs().size(), Environment::kHost),
                       std::vector<MaybeDevice>(graph.outputs().size()),
                       {variables.begin(), variables.end()}};
  if (graph.is_nested()) std::ranges::fill(boundary.outputs, Environment::kHost);
  for (size_t i = 0; i < graph.inputs().size() && !graph.is_nested(); ++i)
    boundary.inputs[i] = reading_device(*graph.inputs()[i]).value_or(Environment::kHost);
  for (const auto& [input, output] : variables) {
    if (!output) continue;
    boundary.outputs[*output] = boundary.inputs[input] =
        writing_device(*graph.outputs()[*output]).value_or(Environment::kHost);
  }
  return boundary;
}

const Boundary& Locator::boundary_of(const Node& node) {
  if (const auto it = boundaries_.find(&node); it != boundaries_.end()) return it->second;
  Boundary found = node.is("If") ? boundary_of_if(node) : boundary_of_loop(node);
  return boundaries_[&node] = std::move(found);
}

Boundary Locator::boundary_of_if(const Node& node) {
  const Graph& taken = node.subgraph("then_branch");
  const Graph& other = node.subgraph("else_branch");
  Boundary boundary = {{Environment::kHost}, {}};
  for (size_t i = 0; i < taken.inputs().size(); ++i) {
    boundary.inputs.push_back(
        common(reading_device(*taken.inputs()[i]), reading_device(*other.inputs()[i]))
            .value_or(Environment::kHost));
  }
  for (size_t i = 0; i < taken.outputs().size(); ++i) {
    boundary.outputs.emplace_back(
        common(writing_device(*taken.outputs()[i]), writing_device(*other.outputs()[i]))
            .value_or(Environment::kHost));
  }
  return boundary;
}

/// The body takes the trip's number, the condition, the carried values and the captures. It gives
/// the condition, the carried values and the scan outputs.
Boundary Locator::boundary_of_loop(const Node& node) {
  const Graph& body = node.subgraph("body");
  const size_t carried = body.inputs().size() - node.capture_count - 2;
  Boundary boundary = {std::vector(node.inputs().size(), Environment::kHost), {}};
  for (size_t i = 0; i + 1 < body.outputs().size(); ++i) {
    MaybeDevice device = writing_device(*body.outputs()[i + 1]);
    if (i < carried) {
      const Value& old = *body.inputs()[i + 2];
      if (!device || !can_leave_host(old)) device = reading_device(old);
      boundary.inputs[i + 2] = device.value_or(Environment::kHost);
    }
    boundary.outputs.emplace_back(device.value_or(Environment::kHost));
  }
  for (int i = 1; i <= node.capture_count; ++i)
    boundary.inputs.end()[-i] =
        reading_device(*body.inputs().end()[-i]).value_or(Environment::kHost);
  return boundary;
}

Boundary Locator::boundary_of(const Node& node, const Graph& subgraph) {
  Boundary boundary = boundary_of(node);
  std::vector<int>& inputs = boundary.inputs;
  if (node.is("If")) {
    inputs.erase(inputs.begin());
  } else {
    // A Loop without carried values may leave out its first two inputs, which the body still has.
    inputs.insert(inputs.begin(), subgraph.inputs().size() - inputs.size(), Environment::kHost);
    boundary.outputs.emplace(boundary.outputs.begin(), Environment::kHost);
  }
  return boundary;
}

}  // namespace onward
