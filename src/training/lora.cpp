#include "training/lora.h"

#include "graph/ports.h"
#include "training/file_edits.h"
#include "training/head.h"
#include "training/ties.h"

namespace onward::training {
namespace {

using adapters::Adapter;
using adapters::kFirstFactor;
using adapters::kSecondFactor;
using adapters::LowRank;
using adapters::Module;

/// As in PEFT, a target may leave out the start of a module's name.
bool is_target(const Module& module, const std::string& pattern) {
  return matches_glob(module.name, pattern) || matches_glob(module.name, "*." + pattern);
}

/// As in PEFT, a language model's last product is left alone, and so are the routers of its
/// experts.
bool is_usual_target(const adapters::Product& product, const Module& module) {
  return !product.is_last && !module.name.ends_with(".gate") && !module.name.ends_with(".router");
}

Adapter fresh_adapter(const Settings& settings, const std::vector<adapters::Product>& products,
                      RandomStream random) {
  const LoraSettings& lora = settings.lora.value();
  Adapter adapter;
  std::set<std::string> unmatched(lora.targets.begin(), lora.targets.end());
  // The numbers of the stream before these are the head's.
  uint64_t drawn = uint64_t{1} << 48;
  for (const adapters::Product& product : products) {
    for (const Module& module : product.modules) {
      bool is_chosen =
          lora.targets.empty() && (!settings.predicts_tokens() || is_usual_target(product, module));
      for (const std::string& pattern : lora.targets) {
        if (!is_target(module, pattern)) continue;
        is_chosen = true;
        unmatched.erase(pattern);
      }
      if (!is_chosen) continue;
      adapter.modules[module.name] = {
          random_weights({lora.rank, product.inputs}, product.inputs, random, drawn),
          Tensor::zeros(DType::kFloat32, {module.outputs, lora.rank}),
          lora.alpha / static_cast<double>(lora.rank)};
      drawn += lora.rank * product.inputs;
    }
  }
  if (!unmatched.empty() && !products.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "'{}' in the adapter's 'targets' matches none of the modules, which have names such as "
         "'{}'",
         *unmatched.begin(), products[products.size() / 2].modules[0].name);
  }
  require(
      !adapter.modules.empty(),
      "the model has no MatMul, Gemm or MatMulNBits with stored weights for an adapter to change; "
      "train it "
      "without 'lora', or if it multiplies integers, train the model that it was quantized from");
  return adapter;
}

bool is_read_only_by(const Value& value, const Node& product) {
  return value.has_one_use() && (value.uses()[0].node == &product ||
                                 is_read_only_by(*value.uses()[0].node->output(), product));
}

Strings names_of_values(const Values& values) {
  Strings names;
  for (const Value* value : values) names.push_back(value->name);
  return names;
}

/// A weight of 16 bits would round much of an adapter away.
bool is_cast_to_float32(const onnx::GraphMessage& graph, const std::string& name) {
  return std::ranges::count(graph.inputs, name, &Port::name) == 0 &&
         std::ranges::any_of(graph.nodes, [&](const onnx::NodeMessage& node) {
           return node.full_op() == "Cast" && node.inputs.at(0) == name &&
                  std::ranges::count(node.attributes, Attribute("to", DType::kFloat32),
                                     &onnx::AttributeMessage::attribute) > 0;
         });
}

}  // namespace

Lora::Lora(const Settings& settings, std::vector<adapters::Product> products, const Strings& head,
           RandomStream random, Tensors& initial) {
  const LoraSettings& lora = settings.lora.value();
  std::erase_if(products, [&](const adapters::Product& each) {
    return std::ranges::count(head, each.weights[0]->name) > 0;
  });
  adapter_ = lora.path.empty() ? fresh_adapter(settings, products, random)
                               : adapters::fit_to(adapters::read_adapter(lora.path), products);
  adapter_.is_for_language_model = settings.predicts_tokens();
  adapter_.dropout = lora.dropout.value_or(adapter_.dropout);
  if (!lora.base_model.empty()) adapter_.base_model = lora.base_model;
  for (const auto& [name, tensor] : std::exchange(adapter_.weights, {})) {
    const auto own = initial.find(name);
    require(own != initial.end() && own->second.shape() == tensor.shape(),
            "the adapter also has the weight '{}', of shape {}, which this trainer does not train; "
            "give the 'head' and 'trainable' that it was made with",
            name, tensor.shape());
    own->second = tensor.cast(own->second.dtype());
  }
  for (const adapters::Product& product : products) add_site(product, adapter_);
  for (const Site& site : sites_) {
    for (const Module& module : site.modules) {
      LowRank& own = adapter_.modules.at(module.name);
      // A module that is called twice has two sites.
      if (own.a.rank() == 0) continue;
      for (const auto& [suffix, tensor] :
           {std::pair(kFirstFactor, &own.a), {kSecondFactor, &own.b}}) {
        const Weight& weight = weights_.emplace_back(Weight{
            module.name + suffix, {}, DType::kFloat32, tensor->shape(), Weight::Role::kTrained});
        require(initial.emplace(weight.name, std::exchange(*tensor, {})).second,
                "the model already has a weight '{}'; train it without 'lora'", weight.name);
      }
    }
  }
}

void Lora::add_site(const adapters::Product& product, const Adapter& adapter) {
  const Node& node = *product.node;
  const auto is_own = [&](const Value* weight) { return is_read_only_by(*weight, node); };
  Site site = {node.input(0)->name,
               node.output()->name,
               node.output()->dtype(),
               product.outputs(),
               names_of_values(product.weights),
               product.is_transposed,
               !product.is_quantized && std::ranges::all_of(product.weights, is_own)};
  for (size_t i = 0; i < product.modules.size(); ++i) {
    if (!adapter.modules.contains(product.modules[i].name)) continue;
    site.modules.push_back(product.modules[i]);
    site.matrices.push_back(std::min(i, product.weights.size() - 1));
  }
  if (!site.modules.empty()) sites_.push_back(std::move(site));
}

/// The modules of one product share their two products.
Expr Lora::adapted(const Model& model, const Site& site, Expr x) const {
  Builder& b = x.builder();
  Values firsts;
  Values seconds;
  for (const Module& module : site.modules) {
    firsts.push_back(input_named(model, module.name + kFirstFactor));
    Expr second =
        b(input_named(model, module.name + kSecondFactor)) * adapter_.modules.at(module.name).scale;
    if (module.outputs < site.outputs)
      second = second.with(
          "Pad", b.ints({module.first, 0, site.outputs - module.first - module.outputs, 0}));
    seconds.push_back(second);
  }
  const auto joined = [&](const Values& parts, int64_t axis) {
    return (parts.size() > 1 ? b.concat(parts, axis) : b(parts[0])).transpose({1, 0});
  };
  if (adapter_.dropout > 0) x = x.with("Dropout", x.like(adapter_.dropout));
  return x.with("MatMul", joined(firsts, 0)).with("MatMul", joined(seconds, 1));
}

void Lora::attach(Model& model, const std::vector<adapters::Product>& products) const {
  for (const adapters::Product& product : products) {
    const auto site = std::ranges::find_if(sites_, [&](const Site& each) {
      return each.weights[0] == product.weights[0]->name &&
             each.is_transposed == product.is_transposed;
    });
    if (site == sites_.end()) continue;
    adapters::add_to_result(*model.graph, product,
                            [&](Expr x) { return adapted(model, *site, x); });
  }
}

LowRank Lora::change_of(const Module& module, const Tensors& weights) const {
  return {weights.at(module.name + kFirstFactor), weights.at(module.name + kSecondFactor),
          adapter_.modules.at(module.name).scale};
}

Adapter Lora::with(Tensors weights) const {
  Adapter adapter = adapter_;
  for (auto& [name, change] : adapter.modules) change = change_of({name}, weights);
  for (const Weight& weight : weights_) weights.erase(weight.name);
  adapter.weights = std::move(weights);
  return adapter;
}

bool Lora::merge_site(onnx::GraphMessage& graph, const Site& site, const Tensors& weights,
                      int threads) const {
  const auto find = [&](const std::string& name) {
    return std::ranges::find(graph.initializers, name, &onnx::NamedTensor::name);
  };
  const auto is_outer = [&](const std::string& name) {
    return find(name) != graph.initializers.end();
  };
  if (!site.can_merge || !std::ranges::all_of(site.weights, is_outer)) return false;
  for (size_t i = 0; i < site.modules.size(); ++i) {
    auto& [name, tensor] = *find(site.weights[site.matrices[i]]);
    LowRank change = change_of(site.modules[i], weights);
    if (site.weights.size() == 1)
      change = adapters::stack({{site.modules[i], change}}, site.outputs);
    tensor = adapters::merge(tensor, site.is_transposed, change, threads)
                 .cast(is_cast_to_float32(graph, name) ? DType::kFloat32 : tensor.dtype());
  }
  return true;
}

void Lora::merge_into(onnx::GraphMessage& graph, const Tensors& weights, int threads) const {
  NodeWriter w(graph, {});
  for (const Site& site : sites_) {
    if (merge_site(graph, site, weights, threads)) continue;
    const auto product =
        std::ranges::find(graph.nodes, Strings{site.output}, &onnx::NodeMessage::outputs);
    if (product == graph.nodes.end()) {
      fail(ErrorCode::kNotImplemented,
           "the module '{}' lies within a subgraph or a function, and its weights cannot take the "
           "adapter in; save the adapter by itself",
           site.modules[0].name);
    }
    std::vector<std::pair<Module, LowRank>> changes;
    for (const Module& module : site.modules)
      changes.emplace_back(module, change_of(module, weights));
    const LowRank all = adapters::stack(changes, site.outputs);
    const std::string own = product->outputs[0] = w.fresh(site.output + "/base");
    const auto next = product - graph.nodes.begin() + 1;
    const auto end = std::ssize(graph.nodes);
    std::string x = site.input;
    for (const auto& [suffix, factor] : {std::pair("/lora_A", &all.a), {"/lora_B", &all.b}}) {
      const std::string name = site.modules[0].name + suffix;
      x = w.node("MatMul", {x, w.constant(name, transposed_tensor(*factor).cast(site.dtype))}, {},
                 name);
    }
    graph.nodes.push_back({.op = "Add", .inputs = {own, x}, .outputs = {site.output}});
    std::rotate(graph.nodes.begin() + next, graph.nodes.begin() + end, graph.nodes.end());
  }
}

}  // namespace onward::training
