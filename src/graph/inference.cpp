#include "graph/inference.h"

#include <algorithm>

namespace onward {
namespace {

void infer_shapes(Inference& inference) {
  const OpDef& op = inference.node.op();
  if (!op.shapes) return;
  for (size_t i = 0; i < inference.input_count() && !op.is(kAnyRank); ++i) {
    if (inference.has(i) && !inference.in(i).shape) return;
  }
  op.shapes(inference);
  for (size_t i = 0; i < inference.output_count(); ++i) {
    if (const auto& shape = inference.out(i).shape) {
      Shape known;
      for (const Dim& dim : *shape) known.push_back(dim.is_constant() ? dim.value() : 1);
      element_count(known);
    }
  }
  if (op.elements && inference.out().is_shape_like()) op.elements(inference);
}

void infer_subgraphs(const Inference& inference) {
  const Node& node = inference.node;
  std::vector<Facts> passed = node.op().subgraph_inputs(inference);
  const size_t own = passed.size();
  for (size_t i = inference.input_count(); i < node.inputs().size(); ++i) {
    passed.push_back(node.input(i)->facts);
  }
  for (const auto& [name, graph] : node.subgraphs) {
    require(graph->inputs().size() == passed.size(), "expected '{}' to have {} inputs, got {}",
            name, own, graph->inputs().size() - node.capture_count);
    for (size_t i = 0; i < passed.size(); ++i) graph->inputs()[i]->facts = passed[i];
    infer(*graph);
  }
}

}  // namespace

std::optional<Ints> Inference::ints(size_t i) const {
  if (const Tensor* tensor = constant(i)) return tensor->to_ints();
  const auto& elements = in(i).elements;
  return elements ? to_ints(*elements) : std::nullopt;
}

std::optional<Dims> Inference::elements(size_t i) const {
  if (const Tensor* tensor = constant(i)) return to_dims(tensor->to_ints());
  return in(i).elements;
}

std::optional<int64_t> Inference::size(size_t i) const {
  const auto shape = in(i).static_shape();
  return shape ? std::optional(product(*shape)) : std::nullopt;
}

void Inference::require_rank(size_t i, int64_t expected, std::string_view role) const {
  require(rank(i) == expected, "expected {} to have rank {}, got shape {}", role, expected,
          shape(i));
}

void Inference::require_shape(size_t i, const Dims& expected, std::string_view role) const {
  require(std::ranges::equal(shape(i), expected, std::not_fn(differ)),
          "expected {} to have shape {}, got {}", role, expected, shape(i));
}

void Inference::set_shape(Dims shape, size_t i) const {
  if (i < outputs_.size()) outputs_[i].shape = std::move(shape);
}

Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  require(!differ(a, b), "expected {} to be equal, got {} and {}", what, a, b);
  return b.is_constant() ? b : a;
}

void infer(const Graph& graph, Node& node) {
  std::vector<const Facts*> inputs;
  inputs.reserve(node.inputs().size());
  for (const Value* input : node.inputs()) inputs.push_back(input ? &input->facts : nullptr);
  inputs.resize(inputs.size() - node.capture_count);
  std::vector<Facts> outputs(node.outputs().size());
  Inference inference(node, inputs, outputs);
  try {
    node.op().signature.apply(inputs, outputs);
    if (node.op().subgraph_inputs) infer_subgraphs(inference);
    if (node.op().types) node.op().types(inference);
    try {
      infer_shapes(inference);
    } catch (const Error& error) {
      if (!graph.is_nested() || error.code() != ErrorCode::kInvalidArgument) throw;
      for (Facts& output : outputs) output = {output.type};
    }
  } catch (Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) error.set_code(ErrorCode::kInvalidGraph);
    error.add_context(node.describe());
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) node.output(i)->facts = std::move(outputs[i]);
}

void infer(Graph& graph) {
  for (Node& node : graph.nodes()) infer(graph, node);
}

}  // namespace onward
