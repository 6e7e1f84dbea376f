// Types and shapes, as the table describes them.
#pragma once

#include "graph/model.h"
#include "ort_api/abi/element_types.h"

namespace onward::ort {

Shape given_shape(const int64_t* sizes, size_t rank);

struct OrtTensorTypeAndShapeInfo {
  DType dtype = DType::kUndefined;
  /// A dynamic dimension is -1. There is no shape if even the rank is unknown.
  std::optional<Shape> shape = {};
  /// Names the dynamic dimensions. It may be shorter than the shape.
  Strings names = {};
};

struct ContainerInfo {
  /// This is the type of a sequence's items, of a map's values or of an optional's content.
  std::shared_ptr<const OrtTypeInfo> content;
  DType key = DType::kUndefined;
};
struct OrtSequenceTypeInfo : ContainerInfo {};
struct OrtMapTypeInfo : ContainerInfo {};
struct OrtOptionalTypeInfo : ContainerInfo {};

struct OrtTypeInfo {
  std::variant<std::monostate, OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo, OrtMapTypeInfo,
               OrtOptionalTypeInfo>
      form;

  /// The shape is that of the innermost tensors.
  static OrtTypeInfo of(const Type& type, std::optional<Shape> shape = {}, Strings names = {});
  static OrtTypeInfo of(const Port& port);
  /// Dynamic dimensions that are proven equal get the same name.
  static OrtTypeInfo of(const Facts& facts);

  ONNXType kind() const;
  /// Throws if its containers nest in a way that no operator accepts.
  Port as_port(std::string name) const;
};

}  // namespace onward::ort
