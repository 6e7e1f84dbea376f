#include "training/trainable_model.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "onnx/import.h"
#include "passes/passes.h"
#include "training/assertion.h"
#include "training/gradient_model.h"
#include "training/language_model.h"
#include "training/nested_initializers.h"
#include "training/survey.h"

namespace onward::training {
namespace {

using onnx::ModelMessage;
using onnx::NamedTensor;

/// A variable is held once on a device, by just the stages that read it, and can be rounded as an
/// operand. So frozen weights are constants only where the CPU's own kernels run the whole model.
bool suits_constants(const Settings& settings, SessionConfig config) {
  config.precision = Precision::kBFloat16;
  const bool is_native =
      !settings.is_mixed() || (settings.precision == DType::kBFloat16 && has_precision(config));
  return runs_on_host(config) && is_native &&
         (!settings.parallel || settings.parallel->stages == 1);
}

}  // namespace

TrainableModel::TrainableModel(const ModelSource& from, const onnx::LoadOptions& options,
                               const Settings& settings, const SessionConfig& config,
                               RandomStream random, Tensors& initial)
    : ops_(options.ops),
      settings_(settings),
      threads_(config.threads > 0 ? config.threads : default_thread_count()),
      has_constants_(suits_constants(settings, config)),
      message_(from.build ? from.build() : onnx::read_model(from.source, options)) {
  allow_plain_initializers(message_);
  if (is_from_pytorch()) untie_equal_weights(message_.graph);
  switch_to_evaluation(message_);
  if (settings.head) {
    const Model model = onnx::import_model(message_, from.source, ops_);
    const size_t output = choose_output(model.outputs, settings.output);
    head_ = add_head(message_, output, *model.graph->outputs()[output], *settings.head, random);
  }
  separate_weights(from.source, initial);
  if (settings.lora || has_constants_) {
    Model model = import_with(all_weights_, false);
    if (settings.lora) lora_.emplace(settings, products_in(model), head_.weights, random, initial);
    if (has_constants_) frozen_.pack(std::move(model), message_.graph, config);
    list_weights();
  }
  onnx::own_tensors(message_);
  if (head_.original) {
    ModelMessage original = {.graph = *std::move(head_.original)};
    onnx::own_tensors(original);
    head_.original = std::move(original.graph);
  }
  edit_nested_initializers(message_.graph, [&](const std::string& name, const Tensor& tensor) {
    if (nested_.contains(name)) nested_[name] = tensor;
  });
}

void TrainableModel::separate_weights(const onnx::Source& source, Tensors& initial) {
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
  stored_ = choose_weights(constants, settings_, head_.weights, replaced_weights());
  default_rate_ = training::default_rate(constants, settings_);

  std::vector<Weight> outer = stored_;
  std::erase_if(outer, [&](const Weight& each) { return nested.contains(each.name); });
  ties_ = find_ties(outer, constants, is_from_pytorch());
  for (const auto& [copy, tie] : ties_) variant_.omitted.insert(copy);
  list_weights();

  std::unordered_map<std::string_view, const Tensor*> tensors;
  for (const Value* constant : constants) {
    tensors[constant->name] = constant->constant();
    if (settings_.lora && count_quantized(*constant) > 0)
      codes_hash_ += content_hash(*constant->constant());
  }
  for (const Weight& weight : all_weights_) {
    const Tensor& own = *tensors.at(weight.name);
    const bool can_be_implied = weight.role == Weight::Role::kFrozen &&
                                !nested.contains(weight.name) && !weight.matches(head_.weights);
    if (can_be_implied) hashes_[weight.name] = content_hash(own);
    if (can_be_implied && has_constants_) {
      frozen_.add(weight.name, own);
      own.release_pages();
      continue;
    }
    // The options may share an initializer of theirs with other trainers and sessions.
    const Tensor master = own.cast(weight.dtype());
    initial[weight.name] = master.is_owned() && !master.is_exclusive() ? master.clone() : master;
    if (nested.contains(weight.name)) nested_[weight.name] = {};
  }
  std::erase_if(message_.graph.initializers, [&](const NamedTensor& each) {
    return initial.contains(each.name) || frozen_.has(each.name) || ties_.contains(each.name);
  });
}

/// A tied weight answers to the names of its copies too. Freezing any of them freezes it.
void TrainableModel::list_weights() {
  const std::set<std::string>& omitted = variant_.omitted;
  all_weights_ = stored_;
  std::erase_if(all_weights_, [&](const Weight& each) { return omitted.contains(each.name); });
  for (const Weight& copy : stored_) {
    if (!omitted.contains(copy.name) || !ties_.contains(copy.name)) continue;
    Weight& weight = *std::ranges::find(all_weights_, ties_.at(copy.name).source, &Weight::name);
    weight.aliases.push_back(copy.name);
    weight.aliases.insert(weight.aliases.end(), copy.aliases.begin(), copy.aliases.end());
    if (copy.role == Weight::Role::kTrained) weight.role = copy.role;
    if (weight.matches(settings_.frozen)) weight.role = Weight::Role::kFrozen;
  }
  if (lora_) std::ranges::copy(lora_->weights(), std::back_inserter(all_weights_));
  weights_ = all_weights_;
  std::erase_if(weights_, [&](const Weight& each) { return has_constants_ && is_implied(each); });
}

bool TrainableModel::is_implied(const Weight& weight) const {
  return weight.role == Weight::Role::kFrozen && hashes_.contains(weight.name) &&
         !variant_.changed.contains(weight.name);
}

bool TrainableModel::is_weight(const std::string& name) const {
  return std::ranges::count(all_weights_, name, &Weight::name) > 0;
}

std::vector<Weight> TrainableModel::replaced_weights() const {
  std::vector<Weight> weights;
  if (!head_.original) return weights;
  for (const auto& [name, tensor] : head_.original->initializers)
    weights.push_back({name, {}, tensor.dtype(), tensor.shape()});
  return weights;
}

Variant TrainableModel::variant_of(const Tensors& state, bool strict) const {
  Variant variant = strict ? Variant() : variant_;
  for (const Weight& weight : stored_) {
    const std::string& name = weight.name;
    const auto given = state.find(name);
    if (given == state.end()) {
      if (strict && (ties_.contains(name) || nested_.contains(name))) variant.omitted.insert(name);
      continue;
    }
    variant.omitted.erase(name);
    // One that does not fit is refused later. One that has changed once is likely to again.
    const Tensor& tensor = given->second;
    if (hashes_.contains(name) && tensor.dtype() == weight.dtype() &&
        tensor.shape() == weight.shape &&
        content_hash(tensor.on_host().cast(weight.stored_dtype)) != hashes_.at(name))
      variant.changed.insert(name);
  }
  return variant;
}

TrainableModel TrainableModel::as(Variant variant, const Tensors& weights) const {
  TrainableModel model = *this;
  model.variant_ = std::move(variant);
  model.list_weights();
  for (const Weight& weight : model.weights_) {
    // A later state may go back to the file's value.
    if (model.variant_.changed.contains(weight.name) && !frozen_.has(weight.name))
      model.frozen_.add(weight.name, weights.at(weight.name).cast(weight.stored_dtype).clone());
  }
  model.frozen_.unpack([&](const std::string& name) {
    return std::ranges::count(model.weights_, name, &Weight::name) > 0;
  });
  return model;
}

TrainableModel TrainableModel::with_stacked_head(const Tensors& weights,
                                                 const SessionConfig& config, RandomStream random,
                                                 Tensors& initial) const {
  const auto build = [&] {
    ModelMessage message = with_weights(weights);
    std::vector<NamedTensor> initializers = std::move(message.graph.initializers);
    std::erase_if(initializers,
                  [&](const NamedTensor& each) { return head_.initializers.contains(each.name); });
    message.graph = head_.original.value();
    std::ranges::copy(initializers, std::back_inserter(message.graph.initializers));
    return message;
  };
  Settings settings = settings_;
  settings.head.value().replaces = false;
  return {{onnx::Bytes{}, build}, {.ops = ops_}, settings, config, random, initial};
}

TrainableModel TrainableModel::unpacked() const {
  TrainableModel model = *this;
  model.frozen_.unpack([](const std::string&) { return true; });
  return model;
}

Tensor TrainableModel::value_of(const Weight& weight, const Tensors& weights) const {
  const auto own = weights.find(weight.name);
  if (frozen_.has(weight.name) && (is_implied(weight) || own == weights.end()))
    return frozen_.value(weight.name).cast(weight.dtype());
  if (own != weights.end()) return own->second;
  if (const auto tie = ties_.find(weight.name); tie != ties_.end()) {
    const Weight& source = *std::ranges::find(all_weights_, tie->second.source, &Weight::name);
    return tie->second.copy_of(value_of(source, weights));
  }
  return nested_.at(weight.name).cast(weight.dtype());
}

void TrainableModel::drop_loss(ModelMessage& message) const {
  if (settings_.loss.kind == LossSettings::Kind::kOutput) drop_own_loss(message, settings_.output);
}

Model TrainableModel::import_with(const std::vector<Weight>& variables, bool as_exported) const {
  ModelMessage message = message_;
  lift_initializers(message.graph, [&](const NamedTensor& each) {
    return nested_.contains(each.name) && !variant_.omitted.contains(each.name);
  });
  std::set<std::string> names;
  for (const Weight& weight : stored_) names.insert(weight.name);
  for (const std::string& name : frozen_.names()) names.insert(name);
  remove_inputs(message.graph, names);
  if (as_exported) drop_loss(message);
  frozen_.declare(message.graph, [&](const std::string& name) {
    return std::ranges::count(variables, name, &Weight::name) == 0;
  });
  for (const auto& [copy, tie] : ties_) {
    if (!variant_.omitted.contains(copy)) continue;
    message.graph.nodes.push_back({.op = tie.is_transposed ? "Transpose" : "Identity",
                                   .inputs = {tie.source},
                                   .outputs = {copy}});
  }
  for (const Weight& weight : variables) {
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
  if (settings_.predicts_tokens()) take_whole_sequences(model);
  for (size_t i = 0, at = model.inputs.size() - variables.size(); i < variables.size(); ++i, ++at) {
    model.graph->inputs()[at]->name = model.inputs[at].name = variables[i].name;
  }
  return model;
}

std::vector<adapters::Product> TrainableModel::products_in(Model& model) const {
  return adapters::find_products(*model.graph, settings_.predicts_tokens(),
                                 [&](const Value& value) { return is_weight(value.name); });
}

Model TrainableModel::import(bool as_exported) const {
  Model model = import_with(weights_, as_exported);
  // The CPU computes in float32, and small gradients would not survive the casts around a product.
  if (lora_ ? has_constants_ : frozen_.has_packed_matrices()) {
    widen_floats(*model.graph, [](const Node& node) {
      return node.is("Gemm") || node.op().short_name().starts_with("MatMul");
    });
  }
  if (lora_ || frozen_.has_packed_matrices()) {
    const std::vector<adapters::Product> products = products_in(model);
    if (lora_) lora_->attach(model, products);
    frozen_.bind(model, products);
  }
  expand_gradient_nodes(model);
  return model;
}

ModelMessage TrainableModel::with_weights(const Tensors& weights) const {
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
  for (const std::string& name : frozen_.names()) {
    if (!is_weight(name)) message.graph.initializers.push_back({name, frozen_.value(name)});
  }
  return message;
}

void TrainableModel::save(const std::filesystem::path& path, const Tensors& weights,
                          const std::map<std::string, std::string>& metadata) const {
  ModelMessage message = with_weights(weights);
  if (lora_) lora_->merge_into(message.graph, weights, threads_);
  for (const auto& [key, value] : metadata) message.metadata.custom[key] = value;
  drop_loss(message);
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
    hash = mix(hash, tensor.chars());
    tensor = Tensor::of(tensor.shape());  // All of them might not fit in one message.
  }
  for (const std::string& name : frozen_.names()) {
    if (!is_weight(name)) hash = mix(hash, content_hash(frozen_.value(name)));
  }
  edit_nested_initializers(message.graph, [&](const std::string& name, Tensor& tensor) {
    if (nested_.contains(name)) tensor = Tensor::of(tensor.shape());
  });
  for (const auto& [copy, tie] : ties_) hash = mix(mix(hash, copy), tie.source);
  return mix(hash, onnx::serialize_model(message));
}

uint64_t TrainableModel::hash_beside(const Tensors& state) const {
  // A sum does not depend on the weights' order, which an export may change.
  uint64_t hash = codes_hash_;
  for (const Weight& weight : all_weights_) {
    if (is_implied(weight) && !state.contains(weight.name))
      hash += mix(hashes_.at(weight.name), weight.name);
  }
  return hash;
}

}  // namespace onward::training
