#include "training/file_edits.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/import.h"
#include "ops/training/training.h"

namespace onward::training {
namespace {

using onnx::ModelMessage;
using onnx::NamedTensor;
using onnx::NodeMessage;

std::set<std::string> names_read(const ModelMessage& model) {
  std::vector<const std::string*> reads;
  for (const NodeMessage& node : model.graph.nodes) node.collect_reads(reads);
  for (const Port& port : model.graph.outputs) reads.push_back(&port.name);
  for (const auto& [key, function] : model.functions) {
    for (const NodeMessage& node : function.nodes) node.collect_reads(reads);
    for (const std::string& name : function.outputs) reads.push_back(&name);
  }
  std::set<std::string> names;
  for (const std::string* name : reads) names.insert(*name);
  names.erase("");
  return names;
}

}  // namespace

void allow_plain_initializers(ModelMessage& model) {
  if (model.metadata.ir_version >= 4) return;
  model.graph.inputs = onnx::model_inputs(model);
  model.metadata.ir_version = 4;
  model.metadata.opsets.try_emplace("", 1);
}

void untie_equal_weights(onnx::GraphMessage& graph) {
  std::erase_if(graph.nodes, [&](const NodeMessage& node) {
    if (node.full_op() != "Identity" || !node.name.starts_with("Identity_") ||
        node.inputs.size() != 1 || node.outputs.size() != 1)
      return false;
    const auto source = std::ranges::find(graph.initializers, node.inputs[0], &NamedTensor::name);
    if (source == graph.initializers.end()) return false;
    graph.initializers.push_back({node.outputs[0], source->tensor.clone()});
    return true;
  });
}

void switch_to_evaluation(ModelMessage& model) {
  const std::set<std::string> read = names_read(model);
  onnx::edit_nodes(model, [&](std::vector<NodeMessage>& nodes, std::span<NamedTensor>) {
    std::vector<NodeMessage> result;
    std::set<std::string> computed;
    for (NodeMessage& node : nodes) {
      computed.insert(node.outputs.begin(), node.outputs.end());
      if (node.full_op() == "Dropout" && node.inputs.size() > 2) node.inputs.resize(2);
      // Statistics that are not stored could never learn, so such a node stays as it is.
      if (node.full_op() == "BatchNormalization" && node.inputs.size() == 5 &&
          !node.outputs.empty() && !computed.contains(node.inputs[3])) {
        std::erase_if(node.attributes,
                      [](const auto& each) { return each.attribute.name == "training_mode"; });
        // The others are means and variances in turn.
        for (size_t i = 1; i < node.outputs.size(); ++i) {
          if (!read.contains(node.outputs[i])) continue;
          result.push_back(
              {.op = "Identity", .inputs = {node.inputs[4 - i % 2]}, .outputs = {node.outputs[i]}});
        }
        node.outputs.resize(1);
      }
      result.push_back(std::move(node));
    }
    nodes = std::move(result);
  });
}

void drop_stop_gradients(ModelMessage& model) {
  onnx::edit_nodes(model, [&](std::vector<NodeMessage>& nodes, std::span<NamedTensor>) {
    for (NodeMessage& node : nodes) {
      if (node.full_op() != ops::kStopGradient) continue;
      model.metadata.opsets.erase(std::exchange(node.domain, ""));
      node.op = "Identity";
    }
  });
}

void remove_inputs(onnx::GraphMessage& graph, const std::set<std::string>& names) {
  std::erase_if(graph.inputs, [&](const Port& port) { return names.contains(port.name); });
}

std::vector<NamedTensor> prune(ModelMessage& model) {
  onnx::GraphMessage& graph = model.graph;
  const std::set<std::string> read_before = names_read(model);
  for (size_t count = 0; count != graph.nodes.size();) {
    count = graph.nodes.size();
    const std::set<std::string> read = names_read(model);
    std::erase_if(graph.nodes, [&](const NodeMessage& node) {
      return node.op != "Assert" &&
             std::ranges::none_of(node.outputs, [&](const auto& y) { return read.contains(y); });
    });
  }
  const std::set<std::string> read = names_read(model);
  std::vector<NamedTensor> removed;
  std::erase_if(graph.initializers, [&](const NamedTensor& each) {
    const bool goes = read_before.contains(each.name) && !read.contains(each.name);
    if (goes) remove_inputs(graph, {removed.emplace_back(each).name});
    return goes;
  });
  return removed;
}

void drop_own_loss(ModelMessage& model, std::string_view name) {
  ModelMessage bare = model;
  std::erase_if(bare.graph.outputs, [&](const Port& port) { return port.name == name; });
  if (bare.graph.outputs.empty() || bare.graph.outputs.size() == model.graph.outputs.size()) return;
  ModelMessage rest = bare;
  std::erase_if(bare.graph.nodes, [](const NodeMessage& node) { return node.op == "Assert"; });
  prune(bare);
  const std::set<std::string> needed = names_read(bare);
  const std::set<std::string> read = names_read(model);
  std::set<std::string> gone;
  for (const Port& port : onnx::model_inputs(model)) {
    if (!port.default_value && read.contains(port.name) && !needed.contains(port.name))
      gone.insert(port.name);
  }
  if (gone.empty()) return;
  remove_inputs(rest.graph, gone);
  // The assertions about those inputs go too.
  for (size_t count = 0; count != rest.graph.nodes.size();) {
    count = rest.graph.nodes.size();
    std::erase_if(rest.graph.nodes, [&](const NodeMessage& node) {
      std::vector<const std::string*> reads;
      node.collect_reads(reads);
      const bool goes = std::ranges::any_of(
          reads, [&](const auto* x) { return !x->empty() && gone.contains(*x); });
      if (goes) gone.insert(node.outputs.begin(), node.outputs.end());
      return goes;
    });
  }
  prune(rest);
  model = std::move(rest);
}

size_t choose_output(const std::vector<Port>& outputs, std::string_view name) {
  if (name.empty() && outputs.size() == 1) return 0;
  const auto found = std::ranges::find(outputs, name, &Port::name);
  if (found != outputs.end()) return found - outputs.begin();
  Strings names;
  for (const Port& port : outputs) names.push_back(text("'{}'", port.name));
  require(name.empty(), "the model has no output '{}'; expected one of {}", name, join(names));
  fail(ErrorCode::kInvalidArgument,
       "the model has {} outputs; set 'output' to the one to train on: {}", outputs.size(),
       join(names));
}

NodeWriter::NodeWriter(onnx::GraphMessage& graph, std::string prefix)
    : graph_(graph), prefix_(std::move(prefix)) {
  for (const Port& port : graph.inputs) taken_.insert(port.name);
  for (const NamedTensor& initializer : graph.initializers) taken_.insert(initializer.name);
  for (const NodeMessage& node : graph.nodes)
    taken_.insert(node.outputs.begin(), node.outputs.end());
}

std::string NodeWriter::fresh(std::string name) {
  while (!taken_.insert(name).second) name += '_';
  return name;
}

std::string NodeWriter::constant(std::string name, Tensor tensor) {
  return graph_.initializers.emplace_back(NamedTensor{fresh(std::move(name)), std::move(tensor)})
      .name;
}

std::string NodeWriter::node(const std::string& op, Strings inputs, const Attributes& attributes,
                             const std::string& result) {
  NodeMessage message = {.op = op,
                         .inputs = std::move(inputs),
                         .outputs = {fresh(result.empty() ? prefix_ + op : result)}};
  for (const Attribute& attribute : attributes) message.attributes.push_back({attribute});
  return graph_.nodes.emplace_back(std::move(message)).outputs[0];
}

}  // namespace onward::training
