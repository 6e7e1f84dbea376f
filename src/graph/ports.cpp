#include "graph/ports.h"

#include <algorithm>

namespace onward {
namespace {

Value* find(const std::vector<Port>& ports, const Values& values, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found != ports.end() ? values[found - ports.begin()] : nullptr;
}

}  // namespace

Value* input_named(const Model& model, std::string_view name) {
  return find(model.inputs, model.graph->inputs(), name);
}

Value* output_named(const Model& model, std::string_view name) {
  return find(model.outputs, model.graph->outputs(), name);
}

Value* add_input(Model& model, const Port& port) {
  model.inputs.push_back(port);
  return model.graph->add_input(port.name, port.facts());
}

bool fix_input(Model& model, std::string_view name, double number) {
  Value* input = input_named(model, name);
  if (input == nullptr) return false;
  const Shape ones(std::max<int64_t>(input->rank(), 0), 1);
  model.graph->make_constant(input, Tensor::scalar(number).cast(input->dtype()).reshaped(ones));
  std::erase_if(model.inputs, [&](const Port& port) { return port.name == name; });
  return true;
}

void remove_unused_inputs(Model& model) {
  for (size_t i = model.inputs.size(); i-- > 0;) {
    if (model.graph->inputs()[i]->is_used()) continue;
    model.graph->remove_input(i);
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace onward
