#include "training/trainable_model.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "onnx/import.h"
#include "ops/training.h"
#include "training/gradient_model.h"
#include "training/head.h"

namespace onward::training {
namespace {

using onnx::ModelMessage;
using onnx::NamedTensor;
using onnx::NodeMessage;

/// Before IR version 4 each initializer had to be an input too, and none could be fed.
void allow_plain_initializers(ModelMessage& model) {
  if (model.metadata.ir_version >= 4) return;
  model.graph.inputs = onnx::model_inputs(model);
  model.metadata.ir_version = 4;
  model.metadata.opsets.try_emplace("", 1);
}

/// PyTorch writes equal weights, such as fresh norms' ones, as one initializer and Identity nodes.
/// A weight that is really shared has one name.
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

}  // namespace

TrainableModel::TrainableModel(const onnx::Source& source, const onnx::LoadOptions& options,
                               const Settings& settings, RandomStream random, Tensors& initial)
    : ops_(options.ops), message_(onnx::read_model(source, options)) {
  allow_plain_initializers(message_);
  if (is_from_pytorch()) untie_equal_weights(message_.graph);
  switch_to_evaluation(message_);
  if (settings.head) {
    const Model model = onnx::import_model(message_, source, ops_);
    const size_t output = choose_output(model.outputs, settings.output);
    add_head(message_, output, *model.graph->outputs()[output], *settings.head, random);
  }
  separate_weights(settings, source, initial);
  onnx::own_tensors(message_);
}

void TrainableModel::separate_weights(const Settings& settings, const onnx::Source& source,
                                      Tensors& initial) {
  std::vector<NamedTensor>& initializers = message_.graph.initializers;
  std::set<std::string> names;
  for (const NamedTensor& initializer : initializers) names.insert(initializer.name);
  ModelMessage fixed = message_;
  remove_inputs(fixed.graph, names);
  // As outputs, the initializers are found in the IR.
  for (const NamedTensor& initializer : initializers) {
    if (names.erase(initializer.name) > 0) fixed.graph.outputs.push_back({initializer.name});
  }
  const Model model = onnx::import_model(fixed, source, ops_);
  const Values& outputs = model.graph->outputs();
  const Values constants(outputs.begin() + std::ssize(message_.graph.outputs), outputs.end());
  weights_ = choose_weights(constants, settings);

  std::unordered_map<std::string_view, const Tensor*> tensors;
  for (const Value* constant : constants) tensors[constant->name] = constant->constant();
  for (const Weight& weight : weights_) {
    // The options may share an initializer of theirs with other trainers and sessions.
    const Tensor master = tensors.at(weight.name)->cast(weight.dtype());
    initial[weight.name] = master.is_owned() && !master.is_exclusive() ? master.clone() : master;
    names.insert(weight.name);
  }
  std::erase_if(initializers, [&](const NamedTensor& each) { return names.contains(each.name); });
}

Model TrainableModel::import() const {
  ModelMessage message = message_;
  std::set<std::string> names;
  for (const Weight& weight : weights_) names.insert(weight.name);
  remove_inputs(message.graph, names);
  for (const Weight& weight : weights_) {
    const bool is_narrow = weight.dtype() != weight.stored_dtype;
    const std::string master = is_narrow ? "<master of " + weight.name + ">" : weight.name;
    message.graph.inputs.push_back(
        {master,
         {weight.dtype()},
         std::vector<DeclaredDim>(weight.shape.begin(), weight.shape.end())});
    if (!is_narrow) continue;
    message.graph.nodes.insert(message.graph.nodes.begin(),
                               {.op = "Cast",
                                .inputs = {master},
                                .outputs = {weight.name},
                                .attributes = {{Attribute("to", weight.stored_dtype)}}});
  }
  Model model = onnx::import_model(message, ops_);
  for (size_t i = 0, at = model.inputs.size() - weights_.size(); i < weights_.size(); ++i, ++at) {
    model.graph->inputs()[at]->name = model.inputs[at].name = weights_[i].name;
  }
  expand_gradient_nodes(model);
  return model;
}

void TrainableModel::save(const std::filesystem::path& path, const Tensors& weights) const {
  ModelMessage message = message_;
  drop_stop_gradients(message);
  for (const Weight& weight : weights_) {
    message.graph.initializers.push_back(
        {weight.name, weights.at(weight.name).cast(weight.stored_dtype)});
  }
  onnx::write_model(message, path);
}

uint64_t TrainableModel::fingerprint() const {
  ModelMessage message = message_;
  message.metadata = {.opsets = message_.metadata.opsets};
  uint64_t hash = 0;
  for (auto& [name, tensor] : message.graph.initializers) {
    if (tensor.dtype() == DType::kString) continue;
    hash = mix(hash, {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
    tensor = Tensor::of(tensor.shape());  // All of them might not fit in one message.
  }
  return mix(hash, onnx::serialize_model(message));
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

}  // namespace onward::training
