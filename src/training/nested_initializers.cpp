#include "training/nested_initializers.h"

#include <unordered_map>

namespace onward::training {
namespace {

using onnx::GraphMessage;
using onnx::NamedTensor;

using NameCounts = std::unordered_map<std::string, int>;

void count_names(const GraphMessage& graph, NameCounts& counts) {
  for (const Port& port : graph.inputs) ++counts[port.name];
  for (const NamedTensor& initializer : graph.initializers) ++counts[initializer.name];
  for (const onnx::NodeMessage& node : graph.nodes) {
    for (const std::string& name : node.outputs) ++counts[name];
    for (const onnx::AttributeMessage& attribute : node.attributes) {
      if (attribute.graph) count_names(*attribute.graph, counts);
    }
  }
}

/// It gets a subgraph, and the names by which its initializers are known.
using Visitor = FunctionRef<void(GraphMessage&, const Strings&)>;

void visit_subgraphs(GraphMessage& graph, NameCounts& counts, Visitor visit) {
  for (onnx::NodeMessage& node : graph.nodes) {
    for (onnx::AttributeMessage& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const auto inner = std::make_shared<GraphMessage>(*attribute.graph);
      Strings names;
      for (const NamedTensor& initializer : inner->initializers) {
        std::string& name = names.emplace_back(initializer.name);
        if (counts[name] == 1) continue;
        name = text("{}/{}/{}", node.label(), attribute.attribute.name, name);
        while (!counts.emplace(name, 1).second) name += '_';
      }
      visit(*inner, names);
      visit_subgraphs(*inner, counts, visit);
      attribute.graph = inner;
    }
  }
}

void visit_subgraphs(GraphMessage& graph, Visitor visit) {
  NameCounts counts;
  count_names(graph, counts);
  visit_subgraphs(graph, counts, visit);
}

}  // namespace

std::vector<NamedTensor> lift_initializers(GraphMessage& graph,
                                           FunctionRef<bool(const NamedTensor&)> wanted) {
  std::vector<NamedTensor> lifted;
  visit_subgraphs(graph, [&](GraphMessage& inner, const Strings& names) {
    auto name = names.begin();
    for (NamedTensor& own : std::exchange(inner.initializers, {})) {
      NamedTensor outer = {*name++, own.tensor};
      if (!wanted(outer)) {
        inner.initializers.push_back(std::move(own));
        continue;
      }
      if (outer.name != own.name) {
        inner.nodes.insert(inner.nodes.begin(),
                           {.op = "Identity", .inputs = {outer.name}, .outputs = {own.name}});
      }
      lifted.push_back(std::move(outer));
    }
  });
  return lifted;
}

void edit_nested_initializers(GraphMessage& graph,
                              FunctionRef<void(const std::string&, Tensor&)> edit) {
  visit_subgraphs(graph, [&](GraphMessage& inner, const Strings& names) {
    for (size_t i = 0; i < names.size(); ++i) edit(names[i], inner.initializers[i].tensor);
  });
}

}  // namespace onward::training
