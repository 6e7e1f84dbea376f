// An ONNX file's messages, parsed but not yet interpreted.
#pragma once

#include <map>
#include <memory>

#include "graph/model.h"
#include "onnx/tensor_reader.h"

namespace onward::onnx {

/// Subgraphs and function calls nest at most this deep.
constexpr int kMaxNesting = 64;

using Opsets = std::map<std::string, int64_t>;

/// ONNX's default domain has two names, and Onward uses the empty one.
std::string domain_name(std::string_view domain);

struct GraphMessage;

struct AttributeMessage {
  Attribute attribute = "";
  std::shared_ptr<const GraphMessage> graph;
  /// Within a function, this names the caller's attribute that this one stands for.
  std::string reference;
  /// This is one of `attribute_type`. It matters only for a reference.
  int64_t type = 0;
};

struct NodeMessage {
  std::string name;
  std::string op;
  std::string domain;
  std::string overload;
  Strings inputs;
  Strings outputs;
  std::vector<AttributeMessage> attributes;

  /// Returns its name, or else its first output's.
  const std::string& label() const { return name.empty() && !outputs.empty() ? outputs[0] : name; }
  /// Returns the operator's name in the form of `OpDef::name`.
  std::string full_op() const { return domain.empty() ? op : domain + "." + op; }
  /// Returns the key under which `ModelMessage::functions` would hold its function.
  std::string function_key() const { return full_op() + ":" + overload; }
  /// Adds each name that it or its subgraphs read.
  void collect_reads(std::vector<const std::string*>& names) const;
};

struct GraphMessage {
  std::string name;
  std::string description;
  std::vector<NodeMessage> nodes;
  std::vector<NamedTensor> initializers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Holds the element types that the file declares for other tensors. They are not written.
  std::vector<std::pair<std::string, int64_t>> declared_types = {};
};

struct FunctionMessage {
  /// Has only the function's name, domain and overload.
  NodeMessage call;
  Strings attribute_names;
  Strings inputs;
  Strings outputs;
  std::vector<NodeMessage> nodes;
  std::vector<AttributeMessage> defaults;
  Opsets opsets;
};

struct ModelMessage {
  Metadata metadata;
  GraphMessage graph;
  std::map<std::string, FunctionMessage> functions;
};

/// Throws protozero's exceptions if the bytes are not well formed.
ModelMessage parse_messages(std::string_view bytes, TensorReader& tensors);

/// Calls `visit` on the nodes of the graph, of each function and of each subgraph. With them come
/// their graph's initializers. Copies of the model that share subgraphs with it are not changed.
void edit_nodes(ModelMessage& model,
                FunctionRef<void(std::vector<NodeMessage>&, std::span<NamedTensor>)> visit);

/// Copies the tensors that are views of a file or of someone else's memory.
void own_tensors(ModelMessage& model);

/// Does the part of `load_model` before the import. Onward knows all the operators of the result.
ModelMessage read_model(const Source& source, const LoadOptions& options);
/// Does the rest of `load_model`. Errors name the source.
Model import_model(const ModelMessage& message, const Source& source,
                   std::shared_ptr<const OpRegistry> ops);

/// From this opset on, every operator that rewrites introduce accepts the types they use.
constexpr int64_t kOldestWrittenOpset = 18;
/// Returns the oldest version of ONNX's format that can hold an opset from that one on.
int64_t oldest_ir_version(int64_t opset);

/// The graph must hold no private operators.
ModelMessage export_model(const Model& model);

/// Writes the file whole or not at all.
void write_model(const ModelMessage& model, const std::filesystem::path& path,
                 const SaveOptions& options = {});
/// Throws if the model is too large for one file.
std::string serialize_model(const ModelMessage& model);

}  // namespace onward::onnx
