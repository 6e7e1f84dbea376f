// Building a model in code, or adding nodes to one from a file.

#include <algorithm>

#include "ort_api/kernels/custom_operators.h"
#include "ort_api/objects/serve.h"
#include "ort_api/plug_ins/graph_view.h"
#include "ort_api/sessions/session.h"

namespace onward::ort {

struct OrtModel {
  onnx::Opsets opsets;
  std::unique_ptr<OrtGraph> graph = {};
};

namespace {

Strings given_names(const char* const* names, size_t count) {
  const std::span all = all_given(names, count, "names");
  return {all.begin(), all.end()};
}

/// The graph takes the caller's objects, and sets their pointers to null.
void set_ports(OrtGraph& graph, std::vector<const OrtValueInfo*>& list, OrtValueInfo** infos,
               size_t count) {
  const std::span taken = all_given(infos, count, "value infos");
  list.clear();
  for (OrtValueInfo*& info : taken)
    list.push_back(graph.owned_values.emplace_back(std::exchange(info, nullptr)).get());
}

/// Adds the model's nodes and initializers. Its inputs and outputs, if it has any, replace the old.
void apply(const OrtModel& model, onnx::ModelMessage& message) {
  require(model.graph != nullptr, "the model has no graph; call AddGraphToModel first");
  for (const auto& [domain, opset] : model.opsets) {
    const auto old = message.metadata.opsets.find(domain);
    require(old == message.metadata.opsets.end() || old->second == opset,
            "the domain '{}' cannot change its opset to {}; SessionGetOpsetForDomain gives the "
            "right one",
            domain, opset);
  }
  const auto replace = [](std::vector<Port>& ports, const std::vector<const OrtValueInfo*>& infos) {
    if (!infos.empty()) ports.clear();
    for (const OrtValueInfo* info : infos) ports.push_back(info->type.as_port(info->name));
  };
  onnx::GraphMessage graph = message.graph;
  replace(graph.inputs, model.graph->inputs);
  replace(graph.outputs, model.graph->outputs);
  for (const OrtValueInfo* info : model.graph->initializers)
    graph.initializers.push_back({info->name, info->constant.value_or(Tensor()).owned()});
  for (const OrtNode* node : model.graph->nodes) {
    onnx::NodeMessage& added = graph.nodes.emplace_back(node->message);
    for (const OrtOpAttr& attribute : node->attributes) added.attributes.push_back({attribute});
  }
  message.graph = std::move(graph);
  message.metadata.opsets.insert(model.opsets.begin(), model.opsets.end());
}

OrtSession* new_draft(const OrtEnv& env, const onnx::Source& source,
                      const OrtSessionOptions* given) {
  OrtSessionOptions options = env.options_for_session(given);
  options.add_operators(custom_operators(options.domains));
  frontend::apply_config_entries(options);
  onnx::ModelMessage message = onnx::read_model(source, options.load_options());
  onnx::own_tensors(message);
  return new OrtSession(env, std::move(message));
}

void serve_graph_makers() {
  using Editor = OrtModelEditorApi;
  serve<&Editor::CreateValueInfo>(
      [](const std::string& name, const OrtTypeInfo& type, OrtValueInfo*& out) {
        require(!name.empty(), "expected the value to have a name");
        out = new OrtValueInfo{name, type};
      });
  serve<&Editor::CreateNode>([](const std::string& op, const std::string& domain,
                                const std::string& name, const char* const* inputs,
                                size_t input_count, const char* const* outputs, size_t output_count,
                                OrtOpAttr** attributes, size_t attribute_count, OrtNode*& out) {
    OrtNode node = {
        .message = {name, op, onnx::domain_name(domain), "", given_names(inputs, input_count),
                    given_names(outputs, output_count)},
        .listed_attributes = attribute_count};
    // The node takes the attributes, as onnxruntime's does, though its header says otherwise.
    for (OrtOpAttr*& attribute : all_given(attributes, attribute_count, "attributes")) {
      node.attributes.push_back(*attribute);
      delete std::exchange(attribute, nullptr);
    }
    out = new OrtNode(std::move(node));
  });
  serve_lifetime<&Editor::CreateGraph, &OrtApi::ReleaseGraph, OrtGraph>();
  serve<&Editor::SetGraphInputs>([](OrtGraph& graph, OrtValueInfo** infos, size_t count) {
    set_ports(graph, graph.inputs, infos, count);
  });
  serve<&Editor::SetGraphOutputs>([](OrtGraph& graph, OrtValueInfo** infos, size_t count) {
    set_ports(graph, graph.outputs, infos, count);
  });
  serve<&Editor::AddInitializerToGraph>([](OrtGraph& graph, const std::string& name,
                                           OrtValue& value, bool) {
    const Tensor tensor = value.datum().tensor().on_host();
    auto info = std::make_unique<OrtValueInfo>(OrtValueInfo{
        .name = name, .type = OrtTypeInfo::of(value.type(), tensor.shape()), .constant = tensor});
    graph.initializers.push_back(graph.owned_values.emplace_back(std::move(info)).get());
    delete &value;
  });
  serve<&Editor::AddNodeToGraph>([](OrtGraph& graph, OrtNode& node) {
    node.graph = &graph;
    node.id = graph.nodes.size();
    graph.nodes.push_back(graph.owned_nodes.emplace_back(&node).get());
  });
  serve<&Editor::CreateModel>(
      [](const char* const* domains, const int* opsets, size_t count, OrtModel*& out) {
        OrtModel model;
        const Strings names = given_names(domains, count);
        for (size_t i = 0; i < count; ++i)
          model.opsets[onnx::domain_name(names[i])] = given(opsets, count, "opsets")[i];
        out = new OrtModel(std::move(model));
      });
  serve<&Editor::AddGraphToModel>([](OrtModel& model, OrtGraph& graph) {
    require(!model.graph, "the model has a graph already");
    model.graph.reset(&graph);
  });
  serve<&OrtApi::ReleaseValueInfo>([](OrtValueInfo* info) { delete info; });
  serve<&OrtApi::ReleaseNode>([](OrtNode* node) { delete node; });
  serve<&OrtApi::ReleaseModel>([](OrtModel* model) { delete model; });
}

}  // namespace

void serve_model_editor() {
  using Editor = OrtModelEditorApi;
  using Options = const OrtSessionOptions;
  serve_graph_makers();
  serve<&Editor::CreateSessionFromModel>(
      [](const OrtEnv& env, const OrtModel& model, Options* options, OrtSession*& out) {
        onnx::ModelMessage message = {.metadata = {.ir_version = 10}};
        apply(model, message);
        out = new OrtSession(env, onnx::Bytes{onnx::serialize_model(message)}, options);
      });
  serve<&Editor::CreateModelEditorSession>(
      [](const OrtEnv& env, const Path& path, Options* options, OrtSession*& out) {
        out = new_draft(env, path, options);
      });
  serve<&Editor::CreateModelEditorSessionFromArray>(
      [](const OrtEnv& env, const void* data, size_t bytes, Options* options, OrtSession*& out) {
        out = new_draft(env, given_model(data, bytes), options);
      });
  serve<&Editor::SessionGetOpsetForDomain>(
      [](const OrtSession& session, const std::string& domain, int& out) {
        const auto opset = session.metadata().opsets.find(onnx::domain_name(domain));
        if (opset == session.metadata().opsets.end())
          fail(ErrorCode::kFail, "the model has no domain '{}'", domain);
        out = static_cast<int>(opset->second);
      });
  serve<&Editor::ApplyModelToModelEditorSession>([](OrtSession& session, OrtModel& model) {
    apply(model, session.draft());
    session.relist();
  });
  serve<&Editor::FinalizeModelEditorSession>(
      [](OrtSession& session, Options* options, OrtPrepackedWeightsContainer*) {
        session.open_draft(options);
      });
}

}  // namespace onward::ort
