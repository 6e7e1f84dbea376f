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

struct GraphMessage;

struct AttributeMessage {
  Attribute attribute = "";
  std::shared_ptr<const GraphMessage> graph;
  /// Within a function: the caller's attribute that this one stands for.
  std::string reference;
};

struct NodeMessage {
  std::string name;
  std::string op;
  std::string domain;
  std::string overload;
  Strings inputs;
  Strings outputs;
  std::vector<AttributeMessage> attributes;

  /// Its name, or else its first output's.
  const std::string& label() const { return name.empty() && !outputs.empty() ? outputs[0] : name; }
  /// As in `OpDef::name`.
  std::string full_op() const { return domain.empty() ? op : domain + "." + op; }
  /// As in `ModelMessage::functions`.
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
};

struct FunctionMessage {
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

}  // namespace onward::onnx
