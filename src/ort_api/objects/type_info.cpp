#include "ort_api/objects/type_info.h"

#include <algorithm>

#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

template <class Container>
OrtTypeInfo containing(OrtTypeInfo content, DType key = DType::kUndefined) {
  return {Container{{std::make_shared<const OrtTypeInfo>(std::move(content)), key}}};
}

const Shape& shape_or_none(const OrtTensorTypeAndShapeInfo& info) {
  static const Shape none;
  return info.shape ? *info.shape : none;
}

void serve_tensor_infos() {
  using Info = OrtTensorTypeAndShapeInfo;
  serve_lifetime<&OrtApi::CreateTensorTypeAndShapeInfo, &OrtApi::ReleaseTensorTypeAndShapeInfo,
                 Info>();
  serve<&OrtApi::SetTensorElementType>(
      [](Info& info, ONNXTensorElementDataType type) { info.dtype = dtype_or_undefined(type); });
  serve<&OrtApi::SetDimensions>([](Info& info, const int64_t* sizes, size_t rank) {
    const Shape shape = given_shape(sizes, rank);
    require(std::ranges::all_of(shape, [](int64_t size) { return size >= -1; }),
            "expected each dimension to be -1 or more, got {}", shape);
    info.shape = shape;
  });
  serve<&OrtApi::SetSymbolicDimensions>([](Info& info, const char** names, size_t rank) {
    info.names.clear();
    for (const char* name : given(names, rank, "names"))
      info.names.emplace_back(name != nullptr ? name : "");
    if (!info.shape) info.shape.emplace();
    if (info.shape->size() < rank) info.shape->resize(rank, -1);
  });
  serve<&OrtApi::GetTensorElementType>(
      [](const Info& info, ONNXTensorElementDataType& out) { out = number_of(info.dtype); });
  serve<&OrtApi::TensorTypeAndShape_HasShape>(
      [](const Info& info) { return info.shape.has_value(); });
  serve<&OrtApi::GetDimensionsCount>(
      [](const Info& info, size_t& out) { out = shape_or_none(info).size(); });
  // These two fill as much of the array as the shorter of it and the shape.
  serve<&OrtApi::GetDimensions>([](const Info& info, int64_t* sizes, size_t room) {
    const std::span shape = shape_or_none(info);
    fill_array(shape.first(std::min(room, shape.size())), sizes, room, "dimensions");
  });
  serve<&OrtApi::GetSymbolicDimensions>([](const Info& info, const char** names, size_t room) {
    const std::span out = given(names, std::min(room, shape_or_none(info).size()), "names");
    for (size_t i = 0; i < out.size(); ++i)
      out[i] = i < info.names.size() ? info.names[i].c_str() : "";
  });
  serve<&OrtApi::GetTensorShapeElementCount>([](const Info& info, size_t& out) {
    const Shape& shape = shape_or_none(info);
    out = std::ranges::count(shape, -1) > 0 ? SIZE_MAX : element_count(shape);
  });
}

/// The cast gives null for a type of another form.
template <auto kCast, class Form>
void serve_cast() {
  serve<kCast>(
      [](const OrtTypeInfo& info, const Form*& out) { out = std::get_if<Form>(&info.form); });
}

template <auto kGet, class Form>
void serve_content() {
  serve<kGet>([](const Form& info, OrtTypeInfo*& out) { out = new OrtTypeInfo(*info.content); });
}

void serve_type_makers() {
  using Editor = OrtModelEditorApi;
  serve<&Editor::CreateTensorTypeInfo>([](const OrtTensorTypeAndShapeInfo& tensor,
                                          OrtTypeInfo*& out) { out = new OrtTypeInfo{tensor}; });
  serve<&Editor::CreateMapTypeInfo>(
      [](ONNXTensorElementDataType key, const OrtTypeInfo& values, OrtTypeInfo*& out) {
        out = new OrtTypeInfo(containing<OrtMapTypeInfo>(values, dtype_numbered(key)));
      });
  serve<&Editor::CreateSequenceTypeInfo>([](const OrtTypeInfo& items, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(containing<OrtSequenceTypeInfo>(items));
  });
  serve<&Editor::CreateOptionalTypeInfo>([](const OrtTypeInfo& content, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(containing<OrtOptionalTypeInfo>(content));
  });
}

}  // namespace

Shape given_shape(const int64_t* sizes, size_t rank) {
  require(rank <= kMaxRank, "a tensor has at most {} axes, got {}", kMaxRank, rank);
  const std::span shape = given(sizes, rank, "dimensions");
  return {shape.begin(), shape.end()};
}

OrtTypeInfo OrtTypeInfo::of(const Type& type, std::optional<Shape> shape, Strings names) {
  OrtTypeInfo info = {OrtTensorTypeAndShapeInfo{type.dtype, std::move(shape), std::move(names)}};
  if (type.kind == Kind::kMap || type.kind == Kind::kSequenceOfMaps)
    info = containing<OrtMapTypeInfo>(info, type.key);
  if (type.kind == Kind::kSequence || type.kind == Kind::kSequenceOfMaps)
    info = containing<OrtSequenceTypeInfo>(info);
  return type.optional ? containing<OrtOptionalTypeInfo>(info) : info;
}

OrtTypeInfo OrtTypeInfo::of(const Port& port) {
  if (!port.shape) return of(port.type);
  Shape shape;
  Strings names;
  for (const DeclaredDim& dim : *port.shape) {
    const auto* size = std::get_if<int64_t>(&dim);
    const auto* name = std::get_if<std::string>(&dim);
    shape.push_back(size != nullptr ? *size : -1);
    names.push_back(name != nullptr ? *name : "");
  }
  return of(port.type, shape, names);
}

OrtTypeInfo OrtTypeInfo::of(const Facts& facts) {
  if (!facts.shape) return of(facts.type);
  Shape shape;
  Strings names;
  for (const Dim& dim : *facts.shape) {
    shape.push_back(dim.is_constant() ? dim.value() : -1);
    names.push_back(dim.is_constant() ? "" : text("size_{:x}", dim.hash()));
  }
  return of(facts.type, shape, names);
}

ONNXType OrtTypeInfo::kind() const {
  constexpr std::array kKinds = {ONNX_TYPE_UNKNOWN, ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE,
                                 ONNX_TYPE_MAP, ONNX_TYPE_OPTIONAL};
  return kKinds.at(form.index());
}

Port OrtTypeInfo::as_port(std::string name) const {
  Port port = {std::move(name)};
  const OrtTypeInfo* inner = this;
  if (const auto* optional = std::get_if<OrtOptionalTypeInfo>(&inner->form)) {
    port.type.optional = true;
    inner = optional->content.get();
  }
  if (const auto* sequence = std::get_if<OrtSequenceTypeInfo>(&inner->form)) {
    port.type.kind = Kind::kSequence;
    inner = sequence->content.get();
  }
  if (const auto* map = std::get_if<OrtMapTypeInfo>(&inner->form)) {
    port.type.kind = port.type.is_tensor() ? Kind::kMap : Kind::kSequenceOfMaps;
    port.type.key = map->key;
    inner = map->content.get();
  }
  const auto* tensor = std::get_if<OrtTensorTypeAndShapeInfo>(&inner->form);
  require(tensor != nullptr, "'{}' nests containers in a way that no operator accepts", port.name);
  port.type.dtype = tensor->dtype;
  if (!tensor->shape) return port;
  std::vector<DeclaredDim>& shape = port.shape.emplace();
  for (const int64_t size : *tensor->shape) {
    const size_t axis = shape.size();
    DeclaredDim& dim = shape.emplace_back();
    if (axis < tensor->names.size() && !tensor->names[axis].empty()) dim = tensor->names[axis];
    if (size >= 0) dim = size;
  }
  return port;
}

void serve_type_infos() {
  serve_tensor_infos();
  serve_type_makers();
  serve<&OrtApi::ReleaseTypeInfo>([](OrtTypeInfo* info) { delete info; });
  serve<&OrtApi::GetOnnxTypeFromTypeInfo>(
      [](const OrtTypeInfo& info, ONNXType& out) { out = info.kind(); });
  // Onward does not read a type's denotation from the file, so each has none.
  serve<&OrtApi::GetDenotationFromTypeInfo>([](const OrtTypeInfo&, const char*& out, size_t& size) {
    out = "";
    size = 0;
  });
  serve_cast<&OrtApi::CastTypeInfoToTensorInfo, OrtTensorTypeAndShapeInfo>();
  serve_cast<&OrtApi::CastTypeInfoToSequenceTypeInfo, OrtSequenceTypeInfo>();
  serve_cast<&OrtApi::CastTypeInfoToMapTypeInfo, OrtMapTypeInfo>();
  serve_cast<&OrtApi::CastTypeInfoToOptionalTypeInfo, OrtOptionalTypeInfo>();
  serve_content<&OrtApi::GetSequenceElementType, OrtSequenceTypeInfo>();
  serve_content<&OrtApi::GetMapValueType, OrtMapTypeInfo>();
  serve_content<&OrtApi::GetOptionalContainedTypeInfo, OrtOptionalTypeInfo>();
  serve<&OrtApi::GetMapKeyType>([](const OrtMapTypeInfo& info, ONNXTensorElementDataType& out) {
    out = number_of(info.key);
  });
  // No function gives these two away. They are parts of an OrtTypeInfo, and go with it.
  serve<&OrtApi::ReleaseMapTypeInfo>([](OrtMapTypeInfo*) {});
  serve<&OrtApi::ReleaseSequenceTypeInfo>([](OrtSequenceTypeInfo*) {});
}

}  // namespace onward::ort
