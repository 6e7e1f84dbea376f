#include "onnx/messages.h"

#include "onnx/wire.h"

namespace onward::onnx {
namespace {

void read_opset(std::string_view message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  for (Reader reader(message); reader.next();) {
    if (reader.field() == kFirst) domain = domain_name(reader.bytes());
    if (reader.field() == kSecond) version = reader.integer();
  }
  opsets[domain] = version;
}

void read_shape(std::string_view message, Port& port) {
  std::vector<DeclaredDim>& shape = port.shape.emplace();
  for (Reader dims(message); dims.next();) {
    if (dims.field() != kFirst) continue;
    require(std::ssize(shape) < kMaxRank, "a tensor has at most {} axes, but '{}' has more",
            kMaxRank, port.name);
    DeclaredDim& dim = shape.emplace_back();
    for (Reader reader(dims.bytes()); reader.next();) {
      if (reader.field() == kFirst) {
        // Some exporters write -1 for an dynamic dimension.
        if (const int64_t size = reader.integer(); size >= 0) dim = size;
      } else if (reader.field() == kSecond) {
        if (std::string name = reader.string(); !name.empty()) dim = std::move(name);
      } else if (reader.field() == kDenotation) {
        port.denotations.resize(shape.size());
        // Denotations are compared without regard to case.
        for (const char c : reader.string())
          port.denotations.back() += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
      }
    }
  }
}

void read_tensor_type(std::string_view message, Port& port) {
  for (Reader reader(message); reader.next();) {
    if (reader.field() == kSecond) read_shape(reader.bytes(), port);
    if (reader.field() != kFirst) continue;
    if (const int64_t number = reader.integer(); number != 0) {
      port.type.dtype = dtype_from_onnx(number);
    }
  }
}

/// Containers nest only in this order: optional, sequence, map. `outer` is the last one entered.
void read_type(std::string_view message, Port& port, int outer = 0) {
  using namespace type_field;
  Type& type = port.type;
  for (Reader reader(message); reader.next();) {
    const uint32_t field = reader.field();
    if (field == kTensor || field == kSparseTensor) read_tensor_type(reader.bytes(), port);
    const int level = field == kOptional ? 1 : field == kSequence ? 2 : field == kMap ? 3 : 0;
    if (level == 0) continue;
    if (level <= outer) {
      fail(ErrorCode::kNotImplemented, "'{}' nests containers in a way that no operator accepts",
           port.name);
    }
    if (field == kOptional) type.optional = true;
    if (field == kSequence) type.kind = Kind::kSequence;
    if (field == kMap) type.kind = outer == 2 ? Kind::kSequenceOfMaps : Kind::kMap;
    for (Reader inner(reader.bytes()); inner.next();) {
      if (inner.field() == (field == kMap ? kSecond : kFirst)) {
        read_type(inner.bytes(), port, level);
      } else if (inner.field() == kFirst) {
        type.key = dtype_from_onnx(inner.integer());
      }
    }
  }
}

/// Unlike a port's, the rest of this type may be wrong or unknown, since nothing reads it.
std::pair<std::string, int64_t> read_declared_type(std::string_view message) {
  std::pair<std::string, int64_t> declared;
  for (Reader reader(message); reader.next();) {
    if (reader.field() == kFirst) declared.first = reader.string();
    if (reader.field() != kSecond) continue;
    for (Reader type(reader.bytes()); type.next();) {
      if (type.field() != type_field::kTensor) continue;
      for (Reader tensor(type.bytes()); tensor.next();) {
        if (tensor.field() == kFirst) declared.second = tensor.integer();
      }
    }
  }
  return declared;
}

Port read_port(std::string_view message) {
  Port port;
  for (Reader reader(message); reader.next();) {
    if (reader.field() == kFirst) port.name = reader.string();
    if (reader.field() == kSecond) read_type(reader.bytes(), port);
  }
  return port;
}

/// A field that holds zero or nothing may be left out, so the declared type supplies it.
Attribute::Content blank_content(int64_t type) {
  using namespace attribute_type;
  if (type == kFloat) return 0.0F;
  if (type == kInt) return int64_t{0};
  if (type == kString) return std::string();
  if (type == kFloats) return Floats();
  if (type == kInts) return Ints();
  if (type == kStrings) return Strings();
  return {};
}

template <class List>
List& list_in(Attribute::Content& content) {
  if (!std::holds_alternative<List>(content)) content = List();
  return std::get<List>(content);
}

class Parser {
 public:
  explicit Parser(TensorReader& tensors) : tensors_(tensors) {}

  ModelMessage model(std::string_view message) {
    using namespace model_field;
    ModelMessage model;
    Metadata& about = model.metadata;
    bool has_graph = false;
    for (Reader reader(message); reader.next();) {
      const uint32_t field = reader.field();
      if (field == kIrVersion) about.ir_version = reader.integer();
      if (field == kProducerName) about.producer_name = reader.string();
      if (field == kProducerVersion) about.producer_version = reader.string();
      if (field == kDomain) about.domain = reader.string();
      if (field == kVersion) about.version = reader.integer();
      if (field == kDescription) about.description = reader.string();
      if (field == kOpset) read_opset(reader.bytes(), about.opsets);
      if (field == kMetadata) about.custom.insert(read_string_pair(reader.bytes()));
      if (field == kFunction) model.functions.insert(function(reader.bytes()));
      if (field == kGraph) model.graph = graph(reader.bytes(), 0);
      has_graph |= field == kGraph;
    }
    // The opsets come after the graph, so a file cut between fields lacks them.
    if (!has_graph || (about.opsets.empty() && about.ir_version >= 3)) {
      throw protozero::end_of_buffer_exception();
    }
    about.graph_name = model.graph.name;
    about.graph_description = model.graph.description;
    return model;
  }

 private:
  std::pair<std::string, FunctionMessage> function(std::string_view message) {
    using namespace function_field;
    FunctionMessage function;
    NodeMessage& call = function.call;
    for (Reader reader(message); reader.next();) {
      const uint32_t field = reader.field();
      if (field == kName) call.op = reader.string();
      if (field == kDomain) call.domain = domain_name(reader.bytes());
      if (field == kOverload) call.overload = reader.string();
      if (field == kInput) function.inputs.push_back(reader.string());
      if (field == kOutput) function.outputs.push_back(reader.string());
      if (field == kNode) function.nodes.push_back(node(reader.bytes(), 0));
      if (field == kAttribute) function.attribute_names.push_back(reader.string());
      if (field == kDefault) function.defaults.push_back(attribute(reader.bytes(), 0));
      if (field == kOpset) read_opset(reader.bytes(), function.opsets);
    }
    std::string key = call.function_key();
    return {std::move(key), std::move(function)};
  }

  GraphMessage graph(std::string_view message, int depth) {
    using namespace graph_field;
    require(depth <= kMaxNesting, "subgraphs nest more than {} deep", kMaxNesting);
    GraphMessage graph;
    for (Reader reader(message); reader.next();) {
      const uint32_t field = reader.field();
      if (field == kNode) graph.nodes.push_back(node(reader.bytes(), depth));
      if (field == kName) graph.name = reader.string();
      if (field == kDescription) graph.description = reader.string();
      if (field == kInput) graph.inputs.push_back(read_port(reader.bytes()));
      if (field == kOutput) graph.outputs.push_back(read_port(reader.bytes()));
      if (field == kValueInfo) graph.declared_types.push_back(read_declared_type(reader.bytes()));
      if (field == kInitializer) graph.initializers.push_back(tensors_.read(reader.bytes()));
      if (field == kSparseInitializer) {
        graph.initializers.push_back(tensors_.read_sparse(reader.bytes()));
      }
    }
    return graph;
  }

  NodeMessage node(std::string_view message, int depth) {
    using namespace node_field;
    NodeMessage node;
    for (Reader reader(message); reader.next();) {
      const uint32_t field = reader.field();
      if (field == kInput) node.inputs.push_back(reader.string());
      if (field == kOutput) node.outputs.push_back(reader.string());
      if (field == kName) node.name = reader.string();
      if (field == kOp) node.op = reader.string();
      if (field == kDomain) node.domain = domain_name(reader.bytes());
      if (field == kOverload) node.overload = reader.string();
      if (field == kAttribute) node.attributes.push_back(attribute(reader.bytes(), depth));
    }
    return node;
  }

  AttributeMessage attribute(std::string_view message, int depth) {
    using namespace attribute_field;
    AttributeMessage result;
    Attribute::Content& content = result.attribute.content;
    for (Reader reader(message); reader.next();) {
      const uint32_t field = reader.field();
      if (field == kName) result.attribute.name = reader.string();
      if (field == kType) result.type = reader.integer();
      if (field == kReference) result.reference = reader.string();
      if (field == kFloat) content = reader.real();
      if (field == kInt) content = reader.integer();
      if (field == kString) content = reader.string();
      if (field == kTensor) content = tensors_.read(reader.bytes()).tensor;
      if (field == kSparseTensor) content = tensors_.read_sparse(reader.bytes()).tensor;
      if (field == kFloats) reader.append_reals(list_in<Floats>(content));
      if (field == kInts) reader.append_integers(list_in<Ints>(content));
      if (field == kStrings) list_in<Strings>(content).push_back(reader.string());
      if (field == kGraph) {
        result.graph = std::make_shared<GraphMessage>(graph(reader.bytes(), depth + 1));
      }
      if (field == kTypeProto) {
        Port port;
        read_type(reader.bytes(), port);
        content = port.type;
      }
    }
    if (!result.attribute.has_value()) content = blank_content(result.type);
    return result;
  }

  TensorReader& tensors_;
};

void edit_nodes(std::vector<NodeMessage>& nodes, std::span<NamedTensor> initializers,
                FunctionRef<void(std::vector<NodeMessage>&, std::span<NamedTensor>)> visit) {
  visit(nodes, initializers);
  for (NodeMessage& node : nodes) {
    for (AttributeMessage& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const auto copy = std::make_shared<GraphMessage>(*attribute.graph);
      edit_nodes(copy->nodes, copy->initializers, visit);
      attribute.graph = copy;
    }
  }
}

void own_tensors(std::vector<AttributeMessage>& attributes) {
  for (AttributeMessage& message : attributes) {
    if (auto* tensor = std::get_if<Tensor>(&message.attribute.content)) *tensor = tensor->owned();
  }
}

}  // namespace

void NodeMessage::collect_reads(std::vector<const std::string*>& names) const {
  for (const std::string& input : inputs) names.push_back(&input);
  for (const AttributeMessage& attribute : attributes) {
    if (!attribute.graph) continue;
    for (const NodeMessage& inner : attribute.graph->nodes) inner.collect_reads(names);
    for (const Port& output : attribute.graph->outputs) names.push_back(&output.name);
  }
}

void edit_nodes(ModelMessage& model,
                FunctionRef<void(std::vector<NodeMessage>&, std::span<NamedTensor>)> visit) {
  edit_nodes(model.graph.nodes, model.graph.initializers, visit);
  for (auto& [key, function] : model.functions) edit_nodes(function.nodes, {}, visit);
}

void own_tensors(ModelMessage& model) {
  for (auto& [key, function] : model.functions) own_tensors(function.defaults);
  edit_nodes(model, [](std::vector<NodeMessage>& nodes, std::span<NamedTensor> initializers) {
    for (NodeMessage& node : nodes) own_tensors(node.attributes);
    for (NamedTensor& initializer : initializers) initializer.tensor = initializer.tensor.owned();
  });
}

std::string domain_name(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

ModelMessage parse_messages(std::string_view bytes, TensorReader& tensors) {
  return Parser(tensors).model(bytes);
}

}  // namespace onward::onnx
