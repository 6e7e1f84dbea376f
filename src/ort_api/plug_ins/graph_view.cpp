#include "ort_api/plug_ins/graph_view.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

template <auto kCount, auto kList, class Owner, auto kField>
void serve_list() {
  serve<kCount>([](const Owner& owner, size_t& out) { out = (owner.*kField).size(); });
  using Item = typename std::remove_cvref_t<decltype(std::declval<Owner>().*kField)>::value_type;
  serve<kList>([](const Owner& owner, Item* out, size_t room) {
    fill_array(owner.*kField, out, room, "items");
  });
}

void serve_value_infos() {
  using Info = const OrtValueInfo;
  serve<&OrtApi::GetValueInfoName>([](Info& info, const char*& out) { out = info.name.c_str(); });
  serve<&OrtApi::GetValueInfoTypeInfo>(
      [](Info& info, const OrtTypeInfo*& out) { out = &info.type; });
  serve<&OrtApi::ValueInfo_GetValueProducer>([](Info& info, const OrtNode*& node, size_t* index) {
    node = info.producer.node;
    if (index != nullptr) *index = info.producer.index;
  });
  serve<&OrtApi::ValueInfo_GetValueNumConsumers>(
      [](Info& info, size_t& out) { out = info.consumers.size(); });
  serve<&OrtApi::ValueInfo_GetValueConsumers>(
      [](Info& info, const OrtNode** out, int64_t* out_indices, size_t room) {
        std::vector<const OrtNode*> nodes;
        Ints indices;
        for (const auto& [node, index] : info.consumers) {
          nodes.push_back(node);
          indices.push_back(static_cast<int64_t>(index));
        }
        fill_array(nodes, out, room, "consumers");
        fill_array(indices, out_indices, room, "consumers");
      });
  serve<&OrtApi::ValueInfo_GetInitializerValue>([](Info& info, const OrtValue*& out) {
    if (info.constant && !info.contents) info.contents.emplace(info.constant->owned());
    out = info.contents ? &*info.contents : nullptr;
  });
  // A plug-in is given each initializer's contents, and never the file that they came from.
  serve<&OrtApi::ValueInfo_GetExternalInitializerInfo>(
      [](Info&, OrtExternalInitializerInfo*& out) { out = nullptr; });
  serve<&OrtApi::ValueInfo_IsRequiredGraphInput>(
      [](Info& info, bool& out) { out = info.is_graph_input; });
  serve<&OrtApi::ValueInfo_IsGraphOutput>(
      [](Info& info, bool& out) { out = info.is_graph_output; });
  serve<&OrtApi::ValueInfo_IsConstantInitializer>(
      [](Info& info, bool& out) { out = info.constant.has_value(); });
  // By the time that a plug-in sees a graph, a default value is a constant or an input, and so is
  // what a subgraph takes from outside.
  serve<&OrtApi::ValueInfo_IsOptionalGraphInput, &OrtApi::ValueInfo_IsFromOuterScope>(
      [](Info&, bool& out) { out = false; });
}

template <auto kSlot, std::string onnx::NodeMessage::*kField>
void serve_node_text() {
  serve<kSlot>([](const OrtNode& node, const char*& out) { out = (node.message.*kField).c_str(); });
}

const OrtOpAttr* attribute_named(const OrtNode& node, const std::string& name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  if (found != node.attributes.end()) return &*found;
  if (node.source == nullptr || find_attribute(node.source->op().attributes, name) == nullptr)
    throw StatusError(ORT_NOT_FOUND, text("{} has no attribute '{}'", node.message.op, name));
  return nullptr;
}

void serve_nodes() {
  using Shown = const OrtNode;
  serve_node_text<&OrtApi::Node_GetName, &onnx::NodeMessage::name>();
  serve_node_text<&OrtApi::Node_GetOperatorType, &onnx::NodeMessage::op>();
  serve_node_text<&OrtApi::Node_GetDomain, &onnx::NodeMessage::domain>();
  serve<&OrtApi::Node_GetId>([](Shown& node, size_t& out) { out = node.id; });
  serve<&OrtApi::Node_GetSinceVersion>([](Shown& node, int& out) { out = node.version; });
  serve<&OrtApi::Node_GetGraph>([](Shown& node, const OrtGraph*& out) { out = node.graph; });
  serve_list<&OrtApi::Node_GetNumInputs, &OrtApi::Node_GetInputs, OrtNode, &OrtNode::inputs>();
  serve_list<&OrtApi::Node_GetNumOutputs, &OrtApi::Node_GetOutputs, OrtNode, &OrtNode::outputs>();
  serve<&OrtApi::Node_GetNumAttributes>(
      [](Shown& node, size_t& out) { out = node.listed_attributes; });
  serve<&OrtApi::Node_GetAttributes>([](Shown& node, const OrtOpAttr** out, size_t room) {
    std::vector<const OrtOpAttr*> listed;
    for (size_t i = 0; i < node.listed_attributes; ++i) listed.push_back(&node.attributes[i]);
    fill_array(listed, out, room, "attributes");
  });
  serve<&OrtApi::Node_GetAttributeByName>(
      [](Shown& node, const std::string& name, const OrtOpAttr*& out) {
        out = nullptr;
        out = attribute_named(node, name);
      });
  // A plug-in is shown neither control flow, nor the nodes that other providers have taken.
  serve<&OrtApi::Node_GetNumImplicitInputs, &OrtApi::Node_GetNumSubgraphs>(
      [](Shown&, size_t& out) { out = 0; });
  serve<&OrtApi::Node_GetImplicitInputs>([](Shown&, const OrtValueInfo**, size_t) {});
  serve<&OrtApi::Node_GetSubgraphs>([](Shown&, const OrtGraph**, size_t, const char**) {});
  serve<&OrtApi::Node_GetEpName>([](Shown&, const char*& out) { out = ""; });
}

void serve_graphs() {
  using Shown = const OrtGraph;
  serve_list<&OrtApi::Graph_GetNumNodes, &OrtApi::Graph_GetNodes, OrtGraph, &OrtGraph::nodes>();
  serve_list<&OrtApi::Graph_GetNumInputs, &OrtApi::Graph_GetInputs, OrtGraph, &OrtGraph::inputs>();
  serve_list<&OrtApi::Graph_GetNumOutputs, &OrtApi::Graph_GetOutputs, OrtGraph,
             &OrtGraph::outputs>();
  serve_list<&OrtApi::Graph_GetNumInitializers, &OrtApi::Graph_GetInitializers, OrtGraph,
             &OrtGraph::initializers>();
  serve<&OrtApi::Graph_GetName>(
      [](Shown& graph, const char*& out) { out = graph.metadata.graph_name.c_str(); });
  // The graph has been rewritten, so no file holds it.
  serve<&OrtApi::Graph_GetModelPath>([](Shown&, const OrtChar*& out) {
    static constexpr OrtChar kEmpty = 0;
    out = &kEmpty;
  });
  serve<&OrtApi::Graph_GetParentNode>([](Shown&, const OrtNode*& out) { out = nullptr; });
  serve<&OrtApi::Graph_GetOnnxIRVersion>(
      [](Shown& graph, int64_t& out) { out = graph.metadata.ir_version; });
  serve<&OrtApi::Graph_GetNumOperatorSets>(
      [](Shown& graph, size_t& out) { out = graph.metadata.opsets.size(); });
  serve<&OrtApi::Graph_GetOperatorSets>(
      [](Shown& graph, const char** out_domains, int64_t* out_versions, size_t room) {
        std::vector<const char*> domains;
        Ints versions;
        for (const auto& [domain, version] : graph.metadata.opsets) {
          domains.push_back(domain.c_str());
          versions.push_back(version);
        }
        fill_array(domains, out_domains, room, "opsets");
        fill_array(versions, out_versions, room, "opsets");
      });
  serve<&OrtApi::Graph_GetModelMetadata>(
      [](Shown& graph, OrtModelMetadata*& out) { out = new OrtModelMetadata{graph.metadata}; });
  serve<&OrtApi::Graph_GetGraphView>([](Shown& graph, const OrtNode** nodes, size_t count,
                                        OrtGraph*& out) {
    const std::span given_nodes = all_given(nodes, count, "nodes");
    const std::unordered_set<const OrtNode*> wanted(given_nodes.begin(), given_nodes.end());
    std::vector<const Node*> shown;
    for (const OrtNode* node : graph.nodes) {
      if (node->source != nullptr && wanted.contains(node)) shown.push_back(node->source);
    }
    require(shown.size() == wanted.size(), "expected nodes of the graph that a plug-in was given");
    out = new OrtGraph(shown, graph.metadata, false);
  });
}

}  // namespace

OrtGraph::OrtGraph(std::span<const Node* const> shown, Metadata about, bool constants_are_inputs)
    : metadata(std::move(about)) {
  metadata.opsets = {{"", std::max(onnx::kOldestWrittenOpset, metadata.opsets[""])}};
  std::unordered_map<const Value*, OrtValueInfo*> infos;
  const auto add_value = [&](Value* value) {
    return infos[value] =
               owned_values
                   .emplace_back(new OrtValueInfo{
                       .name = value->name, .type = OrtTypeInfo::of(value->facts), .source = value})
                   .get();
  };
  const auto info_of_input = [&](Value* value) {
    if (const auto known = infos.find(value); known != infos.end()) return known->second;
    OrtValueInfo* info = add_value(value);
    info->constant = value->facts.constant;
    info->is_graph_input = !info->constant;
    if (info->constant) initializers.push_back(info);
    if (!info->constant || constants_are_inputs) inputs.push_back(info);
    return info;
  };
  const std::unordered_set<const Node*> inside(shown.begin(), shown.end());
  const auto is_outside = [&](const Use& use) { return !inside.contains(use.node); };
  for (const Node* source : shown) {
    const OpDef& op = source->op();
    OrtNode& node = *owned_nodes.emplace_back(new OrtNode{
        .message = {source->name, std::string(op.short_name()), std::string(op.domain())},
        .attributes = attributes_with_defaults(*source),
        .listed_attributes = source->attributes().size(),
        .id = nodes.size(),
        .version = op.since,
        .graph = this,
        .source = source});
    nodes.push_back(&node);
    int64_t& opset = metadata.opsets[node.message.domain];
    opset = std::max<int64_t>(opset, op.since);
    for (Value* value : source->inputs()) {
      OrtValueInfo* info = value != nullptr ? info_of_input(value) : nullptr;
      if (info != nullptr) info->consumers.push_back({&node, node.inputs.size()});
      node.inputs.push_back(info);
    }
    for (Value* value : source->outputs()) {
      OrtValueInfo* info = add_value(value);
      info->producer = {&node, node.outputs.size()};
      info->is_graph_output =
          value->is_graph_output() || std::ranges::any_of(value->uses(), is_outside);
      if (info->is_graph_output) outputs.push_back(info);
      node.outputs.push_back(info);
    }
  }
  metadata.ir_version = std::max(metadata.ir_version, onnx::oldest_ir_version(metadata.opsets[""]));
}

bool can_be_shown(const Node& node) {
  const auto is_plain = [](const Value* x) {
    return x == nullptr ||
           (x->facts.type.is_tensor() && !x->facts.type.optional && x->dtype() != DType::kString);
  };
  return !node.op().is_private() && !node.op().is(kEffect | kMacro) && node.subgraphs.empty() &&
         std::ranges::all_of(node.inputs(), is_plain) &&
         std::ranges::all_of(node.outputs(), is_plain);
}

void name_uniquely(Graph& graph) {
  const auto claim = [](std::string& name, std::unordered_set<std::string>& taken) {
    const std::string wanted = name;
    for (size_t suffix = taken.size(); name.empty() || !taken.insert(name).second; ++suffix)
      name = text("{}_{}", wanted, suffix);
  };
  std::unordered_set<std::string> value_names;
  std::unordered_set<std::string> node_names;
  std::unordered_set<const Value*> named;
  const auto name_all = [&](const Values& values) {
    for (Value* value : values) {
      if (value != nullptr && named.insert(value).second) claim(value->name, value_names);
    }
  };
  name_all(graph.inputs());
  name_all(graph.outputs());
  for (Node& node : graph.nodes()) {
    claim(node.name, node_names);
    name_all(node.inputs());
    name_all(node.outputs());
  }
}

void serve_graph_views() {
  serve_value_infos();
  serve_nodes();
  serve_graphs();
}

}  // namespace onward::ort
