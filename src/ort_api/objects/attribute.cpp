#include "ort_api/objects/attribute.h"

#include <algorithm>

#include "ort_api/objects/serve.h"
#include "ort_api/objects/value.h"

namespace onward::ort {
namespace {

std::string_view kind_name(OrtOpAttrType type) {
  constexpr std::array kKinds = {"nothing",           "an integer",       "a list of integers",
                                 "a float",           "a list of floats", "a string",
                                 "a list of strings", "a graph",          "a tensor"};
  return type >= 0 && type < std::ssize(kKinds) ? kKinds[type] : "an unknown type";
}

template <class T>
std::vector<T> given_list(const void* data, int count) {
  require(count >= 0, "expected the attribute's length to be 0 or more, got {}", count);
  const std::span items = given(static_cast<const T*>(data), count, "items");
  return {items.begin(), items.end()};
}

Attribute given_attribute(const std::string& name, const void* data, int count,
                          OrtOpAttrType type) {
  switch (type) {
    case ORT_OP_ATTR_INT:
      return {name, given_list<int64_t>(data, 1)[0]};
    case ORT_OP_ATTR_INTS:
      return {name, given_list<int64_t>(data, count)};
    case ORT_OP_ATTR_FLOAT:
      return {name, given_list<float>(data, 1)[0]};
    case ORT_OP_ATTR_FLOATS:
      return {name, given_list<float>(data, count)};
    case ORT_OP_ATTR_STRING: {
      const std::vector<char> bytes = given_list<char>(data, count);
      return {name, std::string(bytes.begin(), bytes.end())};
    }
    case ORT_OP_ATTR_STRINGS: {
      const std::vector<const char*> strings = given_list<const char*>(data, count);
      all_given(strings.data(), strings.size(), "strings");
      return {name, Strings(strings.begin(), strings.end())};
    }
    default:
      fail(ErrorCode::kInvalidArgument, "an attribute cannot be made from {}", kind_name(type));
  }
}

template <class T>
std::string bytes_of(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

/// In a list each string has a terminator, and a single string has none.
std::string raw_bytes(const OrtOpAttr& attribute, OrtOpAttrType type) {
  switch (type) {
    case ORT_OP_ATTR_INT:
      return bytes_of<int64_t>({&attribute.as<int64_t>(type), 1});
    case ORT_OP_ATTR_INTS:
      return bytes_of<int64_t>(attribute.as<Ints>(type));
    case ORT_OP_ATTR_FLOAT:
      return bytes_of<float>({&attribute.as<float>(type), 1});
    case ORT_OP_ATTR_FLOATS:
      return bytes_of<float>(attribute.as<Floats>(type));
    case ORT_OP_ATTR_STRING:
      return attribute.as<std::string>(type);
    case ORT_OP_ATTR_STRINGS: {
      std::string bytes;
      for (const std::string& string : attribute.as<Strings>(type)) bytes += string + '\0';
      return bytes;
    }
    default:
      fail(ErrorCode::kInvalidArgument, "ReadOpAttr cannot read {}", kind_name(type));
  }
}

/// An operator's definition gives an empty list where ONNX has no default.
bool is_real_default(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats> ||
                      std::is_same_v<T, Strings>) {
          return !value.empty();
        } else {
          return !std::is_same_v<T, std::monostate>;
        }
      },
      attribute.content);
}

}  // namespace

OrtOpAttrType OrtOpAttr::type() const {
  // These are in the order of `Attribute::Content`.
  constexpr std::array kTypes = {ORT_OP_ATTR_UNDEFINED, ORT_OP_ATTR_INT,    ORT_OP_ATTR_FLOAT,
                                 ORT_OP_ATTR_STRING,    ORT_OP_ATTR_INTS,   ORT_OP_ATTR_FLOATS,
                                 ORT_OP_ATTR_STRINGS,   ORT_OP_ATTR_TENSOR, ORT_OP_ATTR_UNDEFINED};
  return kTypes.at(content.index());
}

void OrtOpAttr::require_type(OrtOpAttrType wanted) const {
  require(type() == wanted, "expected the attribute '{}' to be {}, got {}", name, kind_name(wanted),
          kind_name(type()));
}

std::vector<OrtOpAttr> attributes_with_defaults(const Node& node) {
  std::vector<OrtOpAttr> all;
  for (const Attribute& own : node.attributes()) all.push_back({own});
  for (const Attribute& usual : node.op().attributes) {
    if (is_real_default(usual) && find_attribute(node.attributes(), usual.name) == nullptr)
      all.push_back({usual});
  }
  return all;
}

void serve_attributes() {
  serve<&OrtApi::CreateOpAttr>(
      [](const std::string& name, const void* data, int count, OrtOpAttrType type,
         OrtOpAttr*& out) { out = new OrtOpAttr{given_attribute(name, data, count, type)}; });
  serve<&OrtApi::ReleaseOpAttr>([](OrtOpAttr* attribute) { delete attribute; });
  serve<&OrtApi::OpAttr_GetName>(
      [](const OrtOpAttr& attribute, const char*& out) { out = attribute.name.c_str(); });
  serve<&OrtApi::OpAttr_GetType>(
      [](const OrtOpAttr& attribute, OrtOpAttrType& out) { out = attribute.type(); });
  serve<&OrtApi::ReadOpAttr>(
      [](const OrtOpAttr& attribute, OrtOpAttrType type, void* data, size_t room, size_t& size) {
        size = 0;
        const std::string bytes = raw_bytes(attribute, type);
        size = bytes.size();
        fill_array(bytes, static_cast<char*>(data), room, "bytes");
      });
  serve<&OrtApi::OpAttr_GetTensorAttributeAsOrtValue>(
      [](const OrtOpAttr& attribute, OrtValue*& out) {
        out = new OrtValue(attribute.as<Tensor>(ORT_OP_ATTR_TENSOR).clone());
      });
}

}  // namespace onward::ort
