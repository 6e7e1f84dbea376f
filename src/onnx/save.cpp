// The IR to a standard ONNX file.

#include <protozero/pbf_writer.hpp>

#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/file.h"
#include "onnx/onnx.h"
#include "onnx/schema.h"
#include "onnx/tensor_reader.h"

namespace onward::onnx {
namespace {

namespace fs = std::filesystem;

/// From this opset on, every operator that rewrites introduce accepts the types they use.
constexpr int64_t kOldestOpset = 18;
/// Protobuf readers refuse 2 GiB. This leaves room for the graph itself.
constexpr size_t kMaxInlineBytes = size_t{1900} << 20;
constexpr size_t kMinExternalBytes = 1024;
constexpr size_t kExternalAlignment = 4096;

/// A message, built apart from its parent, since protozero's nested writers drop empty messages.
class Message {
 public:
  Message& add(uint32_t field, int64_t number) {
    protozero::pbf_writer(bytes_).add_int64(field, number);
    return *this;
  }
  Message& add(uint32_t field, std::string_view bytes) {
    protozero::pbf_writer(bytes_).add_bytes(field, bytes.data(), bytes.size());
    return *this;
  }
  Message& add(uint32_t field, const Message& message) { return add(field, message.bytes_); }
  Message& add(uint32_t field, float number) {
    protozero::pbf_writer(bytes_).add_float(field, number);
    return *this;
  }
  template <class T>
  Message& add(uint32_t field, const std::vector<T>& items) {
    for (const T& item : items) add(field, item);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

template <class A, class B>
Message pair(const A& first, const B& second) {
  return std::move(Message().add(kFirst, first).add(kSecond, second));
}

int64_t number_of(DType dtype) { return static_cast<int64_t>(dtype); }

Message type_message(const Port& port) {
  const Type& type = port.type;
  Message tensor = Message().add(kFirst, number_of(type.dtype));
  if (port.shape) {
    Message shape;
    for (const DeclaredDim& declared : *port.shape) {
      Message dim;
      if (const auto* size = std::get_if<int64_t>(&declared)) dim.add(kFirst, *size);
      if (const auto* name = std::get_if<std::string>(&declared)) dim.add(kSecond, *name);
      shape.add(kFirst, dim);
    }
    tensor.add(kSecond, shape);
  }
  Message result = Message().add(type_field::kTensor, tensor);
  if (type.kind == Kind::kMap || type.kind == Kind::kSequenceOfMaps) {
    result = Message().add(type_field::kMap, pair(number_of(type.key), result));
  }
  if (type.kind == Kind::kSequence || type.kind == Kind::kSequenceOfMaps) {
    result = Message().add(type_field::kSequence, Message().add(kFirst, result));
  }
  return type.optional ? Message().add(type_field::kOptional, Message().add(kFirst, result))
                       : result;
}

std::string pack_bits(const Tensor& tensor) {
  std::string packed(packed_size(tensor.dtype(), tensor.size()), '\0');
  const int64_t bits = info(tensor.dtype()).bits;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const unsigned window = (tensor.data<uint8_t>()[i] & ((1U << bits) - 1)) << (i * bits % 8);
    const auto merge = [&](int64_t byte, unsigned part) {
      packed[byte] = static_cast<char>(packed[byte] | part);
    };
    merge(i * bits / 8, window);
    if (window > 0xFF) merge(i * bits / 8 + 1, window >> 8);
  }
  return packed;
}

class Exporter {
 public:
  /// If there is a `data` file, called `data_name`, large initializers go into it.
  Exporter(const Model& model, AtomicFile* data, std::string data_name)
      : model_(model), data_(data), data_name_(std::move(data_name)) {}

  Message model_message() {
    using namespace model_field;
    const Metadata& about = model_.metadata;
    const auto original = about.opsets.find("");
    opsets_[""] = std::max(kOldestOpset, original == about.opsets.end() ? 0 : original->second);
    for (const Port& port : model_.inputs) taken_.insert(port.name);
    for (const Port& port : model_.outputs) taken_.insert(port.name);
    const Message graph = graph_message(*model_.graph, model_.inputs, model_.outputs, {},
                                        about.graph_name.empty() ? "main" : about.graph_name);
    Message message;
    message.add(kIrVersion, std::max(about.ir_version, oldest_ir_version(opsets_[""])));
    message.add(kProducerName, "onward").add(kDomain, about.domain).add(kVersion, about.version);
    message.add(kDescription, about.description).add(kGraph, graph);
    for (const auto& [domain, version] : opsets_) message.add(kOpset, pair(domain, version));
    for (const auto& [key, value] : about.custom) message.add(kMetadata, pair(key, value));
    return message;
  }

 private:
  using Names = std::unordered_map<const Value*, std::string>;

  static int64_t oldest_ir_version(int64_t opset) {
    int64_t version = 8;
    for (const int64_t first_opset : {19, 21, 23, 24, 25}) version += opset >= first_opset ? 1 : 0;
    return version;
  }

  std::string unique_name(const std::string& wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) name = text("{}_{}", wanted, ++suffix_);
    return name;
  }

  /// `names` holds those of the captures.
  Message graph_message(const Graph& graph, const std::vector<Port>& inputs,
                        const std::vector<Port>& outputs, Names names, std::string_view title) {
    using namespace graph_field;
    Message message;
    const auto name_of = [&](const Value* value) -> std::string {
      if (value == nullptr) return {};
      const auto [it, added] = names.try_emplace(value);
      if (!added) return it->second;
      it->second = unique_name(value->name);
      if (!value->producer()) message.add(kInitializer, weights(it->second, *value->constant()));
      return it->second;
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = inputs[i];
      names[graph.inputs()[i]] = port.name;
      if (port.default_value) message.add(kInitializer, weights(port.name, *port.default_value));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (graph.outputs()[i]->producer()) names.try_emplace(graph.outputs()[i], outputs[i].name);
    }
    for (const Node& node : graph.nodes()) message.add(kNode, node_message(node, name_of));
    std::set<std::string> written;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string source = name_of(graph.outputs()[i]);
      if (source == outputs[i].name || !written.insert(outputs[i].name).second) continue;
      Message copy = Message().add(node_field::kInput, source);
      message.add(kNode,
                  copy.add(node_field::kOutput, outputs[i].name).add(node_field::kOp, "Identity"));
    }
    message.add(kName, title);
    if (!graph.is_nested()) message.add(kDescription, model_.metadata.graph_description);
    for (const Port& port : inputs) message.add(kInput, pair(port.name, type_message(port)));
    for (const Port& port : outputs) message.add(kOutput, pair(port.name, type_message(port)));
    return message;
  }

  Message node_message(const Node& node, FunctionRef<std::string(const Value*)> name_of) {
    using namespace node_field;
    const OpDef& op = node.op();
    if (op.is_private()) {
      fail(ErrorCode::kFail, "{} cannot be written to an ONNX file", node.describe());
    }
    int64_t& opset = opsets_[std::string(op.domain())];
    opset = std::max<int64_t>(opset, op.since);
    // A user's operator has not been upgraded, so it keeps its version.
    const auto original = model_.metadata.opsets.find(std::string(op.domain()));
    if (op.is(kAnyAttributes) && original != model_.metadata.opsets.end())
      opset = std::max(opset, original->second);

    Strings inputs;
    for (const Value* input : node.inputs()) inputs.push_back(name_of(input));
    const Strings captures(inputs.end() - node.capture_count, inputs.end());
    inputs.resize(inputs.size() - captures.size());
    Message message = Message().add(kInput, inputs);
    for (const Value* output : node.outputs()) message.add(kOutput, name_of(output));
    // Other runtimes want node names to be unique, and rewrites share them.
    if (node_names_.insert(node.name).second) message.add(kName, node.name);
    message.add(kOp, op.short_name());
    for (const Attribute& attribute : node.attributes()) {
      message.add(kAttribute, attribute_message(attribute));
    }
    for (const Subgraph& subgraph : node.subgraphs) {
      message.add(kAttribute, subgraph_message(subgraph, captures));
    }
    return message.add(kDomain, op.domain());
  }

  Message subgraph_message(const Subgraph& subgraph, const Strings& captures) {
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
    const Message body = graph_message(graph, ports(std::span(graph.inputs()).first(own)),
                                       ports(graph.outputs()), std::move(names), subgraph.name);
    return Message()
        .add(attribute_field::kName, subgraph.name)
        .add(attribute_field::kGraph, body)
        .add(attribute_field::kType, attribute_type::kGraph);
  }

  Message attribute_message(const Attribute& attribute) {
    namespace field = attribute_field;
    namespace type = attribute_type;
    Message message = Message().add(field::kName, attribute.name);
    const auto add_if = [&]<class T>(const T* value, uint32_t number, int64_t tag) {
      if (value != nullptr) message.add(number, *value).add(field::kType, tag);
    };
    const Attribute::Content* content = &attribute.content;
    add_if(std::get_if<int64_t>(content), field::kInt, type::kInt);
    add_if(std::get_if<float>(content), field::kFloat, type::kFloat);
    add_if(std::get_if<std::string>(content), field::kString, type::kString);
    add_if(std::get_if<Ints>(content), field::kInts, type::kInts);
    add_if(std::get_if<Floats>(content), field::kFloats, type::kFloats);
    add_if(std::get_if<Strings>(content), field::kStrings, type::kStrings);
    if (const auto* tensor = std::get_if<Tensor>(content)) {
      message.add(field::kTensor, tensor_message(*tensor, false)).add(field::kType, type::kTensor);
    }
    if (const auto* value = std::get_if<Type>(content)) {
      message.add(field::kTypeProto, type_message({"", *value}))
          .add(field::kType, type::kTypeProto);
    }
    return message;
  }

  Message weights(const std::string& name, const Tensor& tensor) {
    const bool external = data_ != nullptr && tensor.byte_size() >= kMinExternalBytes;
    return std::move(tensor_message(tensor, external).add(tensor_field::kName, name));
  }

  Message tensor_message(const Tensor& tensor, bool external) {
    using namespace tensor_field;
    Message message = Message().add(kDims, tensor.shape()).add(kDType, number_of(tensor.dtype()));
    if (tensor.dtype() == DType::kString) {
      for (const std::string& string : tensor.span<std::string>()) message.add(kStrings, string);
      return message;
    }
    std::string packed;
    std::string_view raw(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    if (info(tensor.dtype()).bits < 8) raw = packed = pack_bits(tensor);
    if (!external) return std::move(message.add(kRaw, raw));
    data_->write(std::string(-data_->size() % kExternalAlignment, '\0'));
    message.add(kExternal, pair("location", data_name_));
    message.add(kExternal, pair("offset", std::to_string(data_->size())));
    message.add(kExternal, pair("length", std::to_string(raw.size())));
    data_->write(raw);
    return message.add(kLocation, int64_t{1});
  }

  const Model& model_;
  AtomicFile* data_;
  std::string data_name_;
  std::map<std::string, int64_t> opsets_;
  std::set<std::string> taken_;
  std::set<std::string> node_names_;
  int64_t suffix_ = 0;
};

size_t weight_bytes(const Model& model) {
  std::set<const Value*> seen;
  size_t bytes = 0;
  model.graph->for_each_graph([&](const Graph& graph) {
    const auto count = [&](const Values& values) {
      for (const Value* value : values) {
        if (value && value->constant() && seen.insert(value).second) {
          bytes += value->constant()->byte_size();
        }
      }
    };
    for (const Node& node : graph.nodes()) count(node.inputs());
    count(graph.outputs());
  });
  for (const Port& port : model.inputs) {
    if (port.default_value) bytes += port.default_value->byte_size();
  }
  return bytes;
}

/// A file that exists may hold another model's weights, or those of the one being replaced, which
/// must stay whole until the new model is.
fs::path unused_data_path(const fs::path& model) {
  std::error_code ignored;
  fs::path path = model.string() + ".data";
  for (int i = 1; fs::exists(fs::symlink_status(path, ignored)); ++i) {
    path = text("{}.{}.data", model.string(), i);
  }
  return path;
}

}  // namespace

void save_model(const Model& model, const fs::path& path, SaveOptions options) {
  AtomicFile file(path);
  std::optional<AtomicFile> data;
  const fs::path data_path = unused_data_path(path);
  if (options.external_data || weight_bytes(model) > kMaxInlineBytes) data.emplace(data_path);
  Exporter exporter(model, data ? &*data : nullptr, data_path.filename().string());
  file.write(exporter.model_message().bytes());
  if (data && data->size() > 0) data->commit();
  file.commit();
}

}  // namespace onward::onnx
