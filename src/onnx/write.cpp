// Messages to the bytes of an ONNX file.

#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/memory/file.h"
#include "base/memory/packed_bits.h"
#include "base/system/path.h"
#include "onnx/data_files.h"
#include "onnx/messages.h"
#include "onnx/schema.h"
#include "onnx/tensor_reader.h"

namespace onward::onnx {
namespace {

namespace fs = std::filesystem;

/// Protobuf readers refuse 2 GiB. This leaves room for the graph itself.
constexpr size_t kMaxInlineBytes = size_t{1900} << 20;
constexpr size_t kExternalAlignment = 4096;

/// A Message is built apart from its parent, since protozero's nested writers drop empty messages.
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
  Message& add_if_any(uint32_t field, std::string_view bytes) {
    return bytes.empty() ? *this : add(field, bytes);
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
    for (size_t axis = 0; axis < port.shape->size(); ++axis) {
      const DeclaredDim& declared = (*port.shape)[axis];
      Message dim;
      if (axis < port.denotations.size()) dim.add_if_any(kDenotation, port.denotations[axis]);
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

/// A subgraph's ports need not have types.
Message port_message(const Port& port) {
  if (port.type.dtype == DType::kUndefined) return Message().add(kFirst, port.name);
  return pair(port.name, type_message(port));
}

class Writer {
 public:
  Writer() = default;
  /// Large initializers go into the `data` file, which is called `data_name`.
  Writer(AtomicFile& data, std::string data_name, size_t least_bytes)
      : data_(&data), data_name_(std::move(data_name)), least_external_bytes_(least_bytes) {}

  Message model_message(const ModelMessage& model) {
    using namespace model_field;
    const Metadata& about = model.metadata;
    Message message;
    message.add(kIrVersion, about.ir_version).add(kProducerName, about.producer_name);
    message.add_if_any(kProducerVersion, about.producer_version).add(kDomain, about.domain);
    if (about.version) message.add(kVersion, *about.version);
    message.add(kDescription, about.description);
    message.add(kGraph, graph_message(model.graph));
    for (const auto& [domain, version] : about.opsets) message.add(kOpset, pair(domain, version));
    for (const auto& [key, value] : about.custom) message.add(kMetadata, pair(key, value));
    for (const auto& [key, function] : model.functions)
      message.add(kFunction, function_message(function));
    return message;
  }

 private:
  Message function_message(const FunctionMessage& function) {
    using namespace function_field;
    Message message = Message().add(kName, function.call.op).add(kDomain, function.call.domain);
    message.add_if_any(kOverload, function.call.overload).add(kAttribute, function.attribute_names);
    message.add(kInput, function.inputs).add(kOutput, function.outputs);
    for (const NodeMessage& node : function.nodes) message.add(kNode, node_message(node));
    for (const AttributeMessage& each : function.defaults)
      message.add(kDefault, attribute_message(each));
    for (const auto& [domain, version] : function.opsets)
      message.add(kOpset, pair(domain, version));
    return message;
  }

  Message graph_message(const GraphMessage& graph) {
    using namespace graph_field;
    Message message;
    for (const NodeMessage& node : graph.nodes) message.add(kNode, node_message(node));
    message.add(kName, graph.name).add_if_any(kDescription, graph.description);
    for (const auto& [name, tensor] : graph.initializers)
      message.add(kInitializer, weights(name, tensor));
    for (const Port& port : graph.inputs) message.add(kInput, port_message(port));
    for (const Port& port : graph.outputs) message.add(kOutput, port_message(port));
    return message;
  }

  Message node_message(const NodeMessage& node) {
    using namespace node_field;
    Message message = Message().add(kInput, node.inputs).add(kOutput, node.outputs);
    message.add_if_any(kName, node.name).add(kOp, node.op);
    for (const AttributeMessage& each : node.attributes)
      message.add(kAttribute, attribute_message(each));
    return message.add(kDomain, node.domain).add_if_any(kOverload, node.overload);
  }

  Message attribute_message(const AttributeMessage& given) {
    namespace field = attribute_field;
    namespace type = attribute_type;
    const Attribute& attribute = given.attribute;
    Message message = Message().add(field::kName, attribute.name);
    if (!given.reference.empty()) {
      return message.add(field::kType, given.type).add(field::kReference, given.reference);
    }
    if (given.graph) {
      return message.add(field::kGraph, graph_message(*given.graph))
          .add(field::kType, type::kGraph);
    }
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
    const bool external = data_ != nullptr && tensor.byte_size() >= least_external_bytes_;
    return std::move(tensor_message(tensor, external).add(tensor_field::kName, name));
  }

  Message tensor_message(const Tensor& tensor, bool external) {
    using namespace tensor_field;
    Message message = Message().add(kDims, tensor.shape()).add(kDType, number_of(tensor.dtype()));
    if (tensor.dtype() == DType::kString) {
      for (const std::string& string : tensor.span<std::string>()) message.add(kStrings, string);
      return message;
    }
    Tensor packed;
    std::string_view raw(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    if (info(tensor.dtype()).bits < 8) raw = (packed = pack_bits(tensor)).chars();
    if (!external) return std::move(message.add(kRaw, raw));
    data_->write(std::string(-data_->size() % kExternalAlignment, '\0'));
    message.add(kExternal, pair("location", data_name_));
    message.add(kExternal, pair("offset", std::to_string(data_->size())));
    message.add(kExternal, pair("length", std::to_string(raw.size())));
    data_->write(raw);
    return message.add(kLocation, int64_t{1});
  }

  AtomicFile* data_ = nullptr;
  std::string data_name_;
  size_t least_external_bytes_ = 0;
};

size_t weight_bytes(const GraphMessage& graph) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : graph.initializers) bytes += tensor.byte_size();
  for (const NodeMessage& node : graph.nodes) {
    for (const AttributeMessage& attribute : node.attributes) {
      if (attribute.graph) bytes += weight_bytes(*attribute.graph);
    }
  }
  return bytes;
}

void write_files(const ModelMessage& model, const fs::path& path, const SaveOptions& options) {
  AtomicFile file(path);
  if (!options.external_data && weight_bytes(model.graph) <= kMaxInlineBytes) {
    file.write(Writer().model_message(model).bytes());
    return file.commit();
  }
  const fs::path data_path = choose_data_path(path, options.data_name, model.metadata.data_files);
  AtomicFile data(data_path);
  file.write(Writer(data, to_utf8(data_path.filename()), options.least_external_bytes)
                 .model_message(model)
                 .bytes());
  if (data.size() > 0) data.commit();
  try {
    file.commit();
  } catch (const Error&) {
    std::error_code ignored;
    fs::remove(data_path, ignored);
    throw;
  }
}

}  // namespace

void write_model(const ModelMessage& model, const fs::path& path, const SaveOptions& options) {
  for (const auto& [name, read] : model.metadata.data_files)
    require_not_read(path, {utf8_path(read)});
  const std::vector<fs::path> old_data = own_data_files(path);
  write_files(model, path, options);
  for (const fs::path& data : old_data) remove_if_unused(data);
}

std::string serialize_model(const ModelMessage& model) {
  require(weight_bytes(model.graph) <= kMaxInlineBytes,
          "the model is too large for one message; give a path to write it to");
  return Writer().model_message(model).bytes();
}

}  // namespace onward::onnx
