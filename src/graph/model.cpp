#include "graph/model.h"

#include "base/format.h"

namespace onward {
namespace {

std::vector<Port> ports_of(const Values& values) {
  std::vector<Port> ports;
  for (const Value* value : values) {
    Port& port = ports.emplace_back(Port{value->name, value->facts.type});
    if (!value->facts.shape) continue;
    auto& shape = port.shape.emplace();
    for (const Dim& dim : value->shape()) {
      shape.push_back(dim.is_constant() ? DeclaredDim(dim.value()) : DeclaredDim());
    }
  }
  return ports;
}

}  // namespace

Facts Port::facts() const {
  Facts facts{type};
  if (!shape || !type.is_tensor() || type.optional) return facts;
  Dims& dims = facts.shape.emplace();
  for (const DeclaredDim& dim : *shape) {
    const int64_t* size = std::get_if<int64_t>(&dim);
    dims.push_back(size != nullptr ? Dim(*size) : Dim::unknown());
  }
  return facts;
}

bool Port::accepts(const Shape& given) const {
  return !shape || std::ranges::equal(*shape, given, [](const DeclaredDim& dim, int64_t size) {
    return !std::holds_alternative<int64_t>(dim) || std::get<int64_t>(dim) == size;
  });
}

std::string Port::shape_text() const {
  if (!shape) return "any shape";
  std::vector<std::string> parts;
  for (const DeclaredDim& dim : *shape) {
    const int64_t* size = std::get_if<int64_t>(&dim);
    const std::string* label = std::get_if<std::string>(&dim);
    parts.push_back(size ? std::to_string(*size) : label ? *label : "?");
  }
  return "[" + join(parts) + "]";
}

Model Model::of(std::unique_ptr<Graph> graph) {
  std::vector<Port> inputs = ports_of(graph->inputs());
  std::vector<Port> outputs = ports_of(graph->outputs());
  return {std::move(graph), std::move(inputs), std::move(outputs)};
}

}  // namespace onward
