// The IR to the messages of a standard ONNX file.

#include <unordered_map>

#include "base/error.h"
#include "onnx/messages.h"

namespace onward::onnx {
namespace {

constexpr size_t kLeastSharedBytes = 1024;

class Exporter {
 public:
  explicit Exporter(const Model& model) : model_(model) {}

  ModelMessage model_message() {
    Metadata about = model_.metadata;
    opsets_[""] = std::max(kOldestWrittenOpset, about.opsets[""]);
    for (const Port& port : model_.inputs) taken_.insert(port.name);
    for (const Port& port : model_.outputs) taken_.insert(port.name);
    GraphMessage graph = graph_message(*model_.graph, model_.inputs, model_.outputs, {});
    graph.initializers.insert(graph.initializers.end(), shared_.begin(), shared_.end());
    graph.name = about.graph_name.empty() ? "main" : about.graph_name;
    graph.description = about.graph_description;
    about.ir_version = std::max(about.ir_version, oldest_ir_version(opsets_[""]));
    about.producer_name = "onward";
    about.producer_version.clear();
    about.opsets = opsets_;
    return {std::move(about), std::move(graph), {}};
  }

 private:
  using Names = std::unordered_map<const Value*, std::string>;

  std::string unique_name(const std::string& wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) name = text("{}_{}", wanted, ++suffix_);
    return name;
  }

  /// Branches often have the same weights, so the main graph holds those, once.
  std::string shared_name(const Value& constant) {
    const auto known = std::ranges::find(shared_, *constant.constant(), &NamedTensor::tensor);
    if (known != shared_.end()) return known->name;
    return shared_.emplace_back(NamedTensor{unique_name(constant.name), *constant.constant()}).name;
  }

  /// `names` holds those of the captures.
  GraphMessage graph_message(const Graph& graph, const std::vector<Port>& inputs,
                             const std::vector<Port>& outputs, Names names) {
    GraphMessage message = {.inputs = inputs, .outputs = outputs};
    const auto name_of = [&](const Value* value) -> std::string {
      if (value == nullptr) return {};
      const auto [it, added] = names.try_emplace(value);
      if (!added) return it->second;
      if (!value->producer() && graph.is_nested() &&
          value->constant()->byte_size() >= kLeastSharedBytes) {
        return it->second = shared_name(*value);
      }
      it->second = unique_name(value->name);
      if (!value->producer()) message.initializers.push_back({it->second, *value->constant()});
      return it->second;
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = inputs[i];
      names[graph.inputs()[i]] = port.name;
      if (port.default_value) message.initializers.push_back({port.name, *port.default_value});
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (graph.outputs()[i]->producer()) names.try_emplace(graph.outputs()[i], outputs[i].name);
    }
    for (const Node& node : graph.nodes()) message.nodes.push_back(node_message(node, name_of));
    std::set<std::string> written;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string source = name_of(graph.outputs()[i]);
      if (source == outputs[i].name || !written.insert(outputs[i].name).second) continue;
      message.nodes.push_back({.op = "Identity", .inputs = {source}, .outputs = {outputs[i].name}});
    }
    return message;
  }

  NodeMessage node_message(const Node& node, FunctionRef<std::string(const Value*)> name_of) {
    const OpDef& op = node.op();
    if (op.is_private()) {
      fail(ErrorCode::kFail, "{} cannot be written to an ONNX file", node.describe());
    }
    NodeMessage message = {.op = std::string(op.short_name()), .domain = std::string(op.domain())};
    int64_t& opset = opsets_[message.domain];
    opset = std::max<int64_t>(opset, op.since);
    // A user's operator has not been upgraded, so it keeps its version.
    const auto original = model_.metadata.opsets.find(message.domain);
    if (op.is(kAnyAttributes) && original != model_.metadata.opsets.end())
      opset = std::max(opset, original->second);

    Strings& inputs = message.inputs;
    for (const Value* input : node.inputs()) inputs.push_back(name_of(input));
    const Strings captures(inputs.end() - node.capture_count, inputs.end());
    inputs.resize(inputs.size() - captures.size());
    for (const Value* output : node.outputs()) message.outputs.push_back(name_of(output));
    // Other runtimes want node names to be unique, and rewrites share them.
    message.name = node.name;
    while (!node.name.empty() && !node_names_.insert(message.name).second)
      message.name = text("{}_{}", node.name, ++suffix_);
    for (const Attribute& attribute : node.attributes()) message.attributes.push_back({attribute});
    for (const Subgraph& subgraph : node.subgraphs) {
      message.attributes.push_back({subgraph.name.c_str(), subgraph_message(subgraph, captures)});
    }
    return message;
  }

  std::shared_ptr<GraphMessage> subgraph_message(const Subgraph& subgraph,
                                                 const Strings& captures) {
    const Graph& graph = *subgraph.graph;
    const size_t own = graph.inputs().size() - captures.size();
    Names names;
    for (size_t i = 0; i < captures.size(); ++i) names[graph.inputs()[own + i]] = captures[i];
    const auto ports = [&](std::span<Value* const> values) {
      std::vector<Port> result;
      for (const Value* value : values) {
        result.push_back({unique_name(value->name), value->facts.type});
        if (value->rank() == 0) result.back().shape.emplace();
      }
      return result;
    };
    const std::vector<Port> inputs = ports(std::span(graph.inputs()).first(own));
    auto body = std::make_shared<GraphMessage>(
        graph_message(graph, inputs, ports(graph.outputs()), std::move(names)));
    body->name = subgraph.name;
    return body;
  }

  const Model& model_;
  Opsets opsets_;
  std::set<std::string> taken_;
  std::set<std::string> node_names_;
  std::vector<NamedTensor> shared_;
  int64_t suffix_ = 0;
};

}  // namespace

int64_t oldest_ir_version(int64_t opset) {
  int64_t version = 8;
  for (const int64_t first_opset : {19, 21, 23, 24, 25}) version += opset >= first_opset ? 1 : 0;
  return version;
}

ModelMessage export_model(const Model& model) { return Exporter(model).model_message(); }

void save_model(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  write_model(export_model(model), path, options);
}

}  // namespace onward::onnx
