// Graphs, as a plug-in reads them and as the model editor builds them.
#pragma once

#include "onnx/messages.h"
#include "ort_api/objects/attribute.h"
#include "ort_api/objects/value.h"

namespace onward::ort {

struct OrtValueInfo {
  struct Link {
    const OrtNode* node = nullptr;
    size_t index = 0;
  };

  std::string name;
  OrtTypeInfo type;
  Link producer = {};
  std::vector<Link> consumers = {};
  bool is_graph_input = false;
  bool is_graph_output = false;
  /// This is set for an initializer. It may be a view of the model's file.
  std::optional<Tensor> constant = {};
  /// Holds a copy of that, once a plug-in has asked for it.
  mutable std::optional<OrtValue> contents = {};
  /// This is the value that it shows.
  Value* source = nullptr;
};

struct OrtNode {
  /// Its attributes are in the next field, and only the model editor lists its operands here.
  onnx::NodeMessage message;
  std::vector<OrtOpAttr> attributes = {};
  /// The attributes after this many are defaults, which are found by name but not listed.
  size_t listed_attributes = 0;
  size_t id = 0;
  int version = 1;
  /// An absent operand is null.
  std::vector<const OrtValueInfo*> inputs = {};
  std::vector<const OrtValueInfo*> outputs = {};
  const OrtGraph* graph = nullptr;
  /// This is the node that it shows.
  const Node* source = nullptr;
};

struct OrtModelMetadata : Metadata {};
/// This is the version that onnxruntime reports for a file that has none.
constexpr int64_t kNoModelVersion = INT64_MAX;

struct OrtGraph {
  OrtGraph() = default;
  /// Shows some nodes of a graph, which are in an order in which they can run. What other nodes
  /// make for them are its inputs, and what others read of theirs are its outputs. Names must be
  /// unique.
  OrtGraph(std::span<const Node* const> shown, Metadata about, bool constants_are_inputs);
  OrtGraph(const OrtGraph&) = delete;
  OrtGraph& operator=(const OrtGraph&) = delete;
  ~OrtGraph() = default;

  /// Its opsets are those in which the nodes mean what they do in the IR.
  Metadata metadata;
  std::vector<const OrtNode*> nodes;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> initializers;

  /// These own what the lists above point to.
  std::vector<std::unique_ptr<OrtNode>> owned_nodes;
  std::vector<std::unique_ptr<OrtValueInfo>> owned_values;
};

/// Returns whether ONNX has such a node, and it has no effect and handles only tensors of numbers.
bool can_be_shown(const Node& node);

/// Gives each value and node a name that no other has.
void name_uniquely(Graph& graph);

}  // namespace onward::ort
