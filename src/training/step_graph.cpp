#include "training/step_graph.h"

namespace onward::training {
namespace {

Expr add_input(StepGraph& step, const std::string& name, DType dtype, const Shape& shape) {
  const Port& port = step.model.inputs.emplace_back(
      Port{name, {dtype}, std::vector<DeclaredDim>(shape.begin(), shape.end())});
  return step.b(step.model.graph->add_input(name, port.facts()));
}

}  // namespace

Expr StepGraph::add_feed(const std::string& name, int64_t size) {
  return add_input(*this, name, DType::kFloat64, {size});
}

Expr StepGraph::add_variable(const std::string& name, const Value& like) {
  variables.insert(name);
  return add_input(*this, name, like.dtype(), like.facts.static_shape().value());
}

std::unique_ptr<Session> StepGraph::compile(SessionConfig config) && {
  Graph& graph = *model.graph;
  std::map<std::string, std::string> update_names;
  model.outputs.clear();
  const auto add_port = [&](const Value& value) {
    return model.outputs
        .emplace_back(Port{text("{}{}", kOwnPrefix, model.outputs.size()), value.facts.type})
        .name;
  };
  for (const Value* output : graph.outputs()) add_port(*output);
  for (const auto& [variable, value] : updates) {
    graph.add_output(value);
    update_names[variable] = add_port(*value);
  }
  graph.erase_dead_nodes();
  for (size_t i = model.inputs.size(); i-- > 0;) {
    if (graph.inputs()[i]->is_used()) continue;
    graph.remove_input(i);
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
  for (const Port& port : model.inputs) {
    if (variables.contains(port.name))
      config.variables.push_back({port.name, update_names[port.name]});
  }
  return std::make_unique<Session>(std::move(model), std::move(config));
}

}  // namespace onward::training
