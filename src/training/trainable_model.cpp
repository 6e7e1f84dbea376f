#include "training/trainable_model.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "onnx/import.h"
#include "ops/training/training.h"
#include "training/assertion.h"
#include "training/gradient_model.h"
#include "training/head.h"
#include "training/nested_initializers.h"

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
    : ops_(options.ops), message_(onnx::read_model(source, options)), frozen_(settings.frozen) {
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
  edit_nested_initializers(message_.graph, [&](const std::string& name, const Tensor& tensor) {
    if (nested_.contains(name)) nested_[name] = tensor;
  });
}

void TrainableModel::separate_weights(const Settings& settings, const onnx::Source& source,
                                      Tensors& initial) {
  ModelMessage fixed = message_;
  std::set<std::string> nested;
  for (NamedTensor& lifted : lift_initializers(fixed.graph, [](const NamedTensor& each) {
         return can_be_weight(each.tensor.dtype());
       })) {
    nested.insert(lifted.name);
    fixed.graph.initializers.push_back(std::move(lifted));
  }
  // As outputs, the initializers are found in the IR.
  std::set<std::string> names;
  for (const NamedTensor& initializer : fixed.graph.initializers) {
    if (names.insert(initializer.name).second) fixed.graph.outputs.push_back({initializer.name});
  }
  remove_inputs(fixed.graph, names);
  const Model model = onnx::import_model(fixed, source, ops_);
  const Values& outputs = model.graph->outputs();
  const Values constants(outputs.begin() + std::ssize(message_.graph.outputs), outputs.end());
  stored_ = choose_weights(constants, settings);

  std::vector<Weight> outer = stored_;
  std::erase_if(outer, [&](const Weight& each) { return nested.contains(each.name); });
  ties_ = find_ties(outer, constants, is_from_pytorch());
  for (const auto& [copy, tie] : ties_) omitted_.insert(copy);
  list_weights();

  std::unordered_map<std::string_view, const Tensor*> tensors;
  for (const Value* constant : constants) tensors[constant->name] = constant->constant();
  for (const Weight& weight : weights_) {
    // The options may share an initializer of theirs with other trainers and sessions.
    const Tensor master = tensors.at(weight.name)->cast(weight.dtype());
    initial[weight.name] = master.is_owned() && !master.is_exclusive() ? master.clone() : master;
    if (nested.contains(weight.name)) nested_[weight.name] = {};
  }
  std::erase_if(message_.graph.initializers, [&](const NamedTensor& each) {
    return initial.contains(each.name) || ties_.contains(each.name);
  });
}

/// A tied weight answers to the names of its copies too. Freezing any of them freezes it.
void TrainableModel::list_weights() {
  weights_ = stored_;
  std::erase_if(weights_, [&](const Weight& each) { return omitted_.contains(each.name); });
  for (const Weight& copy : stored_) {
    if (!omitted_.contains(copy.name) || !ties_.contains(copy.name)) continue;
    Weight& weight = *std::ranges::find(weights_, ties_.at(copy.name).source, &Weight::name);
    weight.aliases.push_back(copy.name);
    weight.aliases.insert(weight.aliases.end(), copy.aliases.begin(), copy.aliases.end());
    if (copy.role == Weight::Role::kTrained) weight.role = copy.role;
    if (weight.matches(frozen_)) weight.role = Weight::Role::kFrozen;
  }
}

Strings TrainableModel::optional_weights() const {
  Strings names;
  for (const auto& [name, tie] : ties_) names.push_back(name);
  for (const auto& [name, tensor] : nested_) names.push_back(name);
  return names;
}

bool TrainableModel::has_weight(const std::string& name) const {
  return std::ranges::count(weights_, name, &Weight::name) > 0;
}

TrainableModel TrainableModel::without(std::set<std::string> omitted) const {
  TrainableModel model = *this;
  model.omitted_ = std::move(omitted);
  model.list_weights();
  return model;
}

Tensor TrainableModel::value_of(const Weight& weight, const Tensors& weights) const {
  if (const auto own = weights.find(weight.name); own != weights.end()) return own->second;
  if (const auto tie = ties_.find(weight.name); tie != ties_.end())
    return tie->second.copy_of(weights.at(tie->second.source));
  return nested_.at(weight.name).cast(weight.dtype());
}

Model TrainableModel::import() const {
  ModelMessage message = message_;
  lift_initializers(message.graph, [&](const NamedTensor& each) {
    return nested_.contains(each.name) && !omitted_.contains(each.name);
  });
  std::set<std::string> names;
  for (const Weight& weight : stored_) names.insert(weight.name);
  remove_inputs(message.graph, names);
  for (const auto& [copy, tie] : ties_) {
    if (!omitted_.contains(copy)) continue;
    message.graph.nodes.push_back({.op = tie.is_transposed ? "Transpose" : "Identity",
                                   .inputs = {tie.source},
                                   .outputs = {copy}});
  }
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
  edit_nested_initializers(message.graph, [&](const std::string& name, Tensor& tensor) {
    if (nested_.contains(name) && weights.contains(name))
      tensor = weights.at(name).cast(tensor.dtype());
  });
  for (const Weight& weight : stored_) {
    if (nested_.contains(weight.name)) continue;
    message.graph.initializers.push_back(
        {weight.name, value_of(weight, weights).cast(weight.stored_dtype)});
  }
  drop_assertions(message);
  drop_stop_gradients(message);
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
  edit_nested_initializers(message.graph, [&](const std::string& name, Tensor& tensor) {
    if (nested_.contains(name)) tensor = Tensor::of(tensor.shape());
  });
  for (const auto& [copy, tie] : ties_) hash = mix(mix(hash, copy), tie.source);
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
