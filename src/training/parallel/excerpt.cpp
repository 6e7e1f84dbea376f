#include "training/parallel/excerpt.h"

#include <unordered_map>

namespace onward::training {

std::string given_name(std::string_view kind, size_t index) {
  return text("{}{}/{}", kOwnPrefix, kind, index);
}

Value* add_like(StepGraph& step, const std::string& name, Facts like) {
  like.constant.reset();
  step.model.inputs.push_back({name, like.type});
  return step.graph().add_input(name, std::move(like));
}

StepGraph excerpt(const StepGraph& whole, const Values& outputs, const NodeSet& effects,
                  const Values& given, std::string_view kind) {
  const Graph& source = whole.graph();
  StepGraph part({std::make_unique<Graph>(source.ops()), {}, {}, whole.model.metadata});
  part.is_optimized = whole.is_optimized;
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  for (size_t i = 0; i < given.size(); ++i)
    copies[given[i]] = add_like(part, given_name(kind, i), given[i]->facts);
  std::unordered_map<const Value*, const Port*> ports;
  for (size_t i = 0; i < source.inputs().size(); ++i)
    ports[source.inputs()[i]] = &whole.model.inputs[i];

  const auto copy_of = [&](const Value* value) {
    if (const auto known = copies.find(value); known != copies.end()) return known->second;
    const auto port = ports.find(value);
    if (port == ports.end())
      return copies[value] = part.graph().add_constant(value->facts.constant.value(), value->name);
    const std::string& name = part.model.inputs.emplace_back(*port->second).name;
    Value* input = copies[value] = part.graph().add_input(name, value->facts);
    if (whole.variables.contains(name)) part.variables[name] = input;
    return input;
  };
  const NodeSet needed =
      nodes_needed(outputs, effects, [&](const Value& value) { return copies.contains(&value); });
  for (const Node& node : source.nodes()) {
    if (!needed.contains(&node)) continue;
    Values inputs(node.inputs().size());
    std::ranges::transform(node.inputs(), inputs.begin(), copy_of);
    Node& copy = part.b.copy(node, inputs);
    copy.replica = node.replica;
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      copy.output(i)->name = node.output(i)->name;
      copies.try_emplace(node.output(i), copy.output(i));
    }
  }
  for (const Value* output : outputs) part.graph().add_output(copy_of(output));
  return part;
}

}  // namespace onward::training
