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

void remove_unused_inputs(Model& model) {
  for (size_t i = model.inputs.size(); i-- > 0;) {
    if (model.graph->inputs()[i]->is_used()) continue;
    model.graph->remove_input(i);
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace onward
