#include "runtime/outline.h"

#include <algorithm>
#include <unordered_map>

#include "passes/passes.h"
#include "runtime/evaluation.h"

namespace onward {
namespace {

/// Returns whether the tensor's contents could decide a shape, as a list of sizes or of scales
/// does.
bool is_short(const Tensor& tensor) {
  return tensor.rank() <= 1 && tensor.size() <= 16 && tensor.is_on_host();
}

/// Subgraphs hold weights, and so do long attributes, such as those of a tree ensemble.
bool holds_weights(const Node& node) {
  const auto is_long = []<class T>(const T& content) {
    if constexpr (requires { content.size(); }) return std::ssize(content) > Facts::kMaxElements;
    return false;
  };
  return !node.subgraphs.empty() || std::ranges::any_of(node.attributes(), [&](const auto& each) {
    return std::visit(is_long, each.content);
  });
}

}  // namespace

Outline::Outline(const Graph& graph) : graph_(graph.ops()) {
  // If all shapes are fixed, loading has found any misfit already.
  const auto is_fixed = [](const Value* input) { return input->facts.static_shape().has_value(); };
  if (std::ranges::all_of(graph.inputs(), is_fixed)) return;
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  const auto copy_of = [&](const Value* value) {
    const auto [it, added] = copies.try_emplace(value);
    if (!added) return it->second;
    const Tensor* constant = value->constant();
    return it->second = constant != nullptr && is_short(*constant)
                            ? graph_.add_constant(constant->owned())
                            : graph_.add_input({}, {value->facts.type, value->facts.shape});
  };
  std::ranges::for_each(graph.inputs(), copy_of);
  for (const Node& node : graph.nodes()) {
    if (holds_weights(node)) continue;
    Values inputs(node.inputs().size());
    std::ranges::transform(node.inputs(), inputs.begin(), copy_of);
    Node& copy =
        graph_.insert(nullptr, node.op(), inputs, node.attributes(), node.outputs().size());
    copy.name = node.name;
    for (size_t i = 0; i < node.outputs().size(); ++i) copies[node.output(i)] = copy.output(i);
  }
}

void Outline::check(std::span<const Datum* const> inputs, const SessionConfig& config) const {
  Graph graph(graph_.ops());
  Values arguments;
  for (const Value* input : graph_.inputs()) {
    const Datum* given = arguments.size() < inputs.size() ? inputs[arguments.size()] : nullptr;
    Facts facts = input->facts;
    if (given != nullptr && given->is_tensor()) facts.shape = to_dims(given->tensor().shape());
    arguments.push_back(graph.add_input({}, std::move(facts)));
  }
  try {
    Builder(graph).inline_graph(graph_, arguments);
    // Some exports compute sizes in floats, which only folding can follow.
    for (Node& node : graph.nodes()) {
      for (Value* output : node.outputs()) graph.add_output(output);
    }
    rewrite(graph, folding_rules(make_evaluator(graph, config)), {});
  } catch (Error& error) {
    if (error.code() != ErrorCode::kInvalidGraph) return;
    error.set_code(ErrorCode::kInvalidArgument);
    throw;
  }
}

}  // namespace onward
