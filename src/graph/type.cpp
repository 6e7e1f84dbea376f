#include "graph/type.h"

#include "base/format.h"

namespace onward {

std::string to_string(const Type& type) {
  std::string name = text("tensor({})", info(type.dtype).onnx_name);
  if (type.kind == Kind::kMap || type.kind == Kind::kSequenceOfMaps) {
    name = text("map({},{})", info(type.key).onnx_name, name);
  }
  if (type.kind == Kind::kSequence || type.kind == Kind::kSequenceOfMaps) {
    name = text("seq({})", name);
  }
  return type.optional ? text("optional({})", name) : name;
}

Facts Facts::of_constant(Tensor tensor) {
  Facts facts{{tensor.dtype()}, to_dims(tensor.shape())};
  if (facts.is_shape_like()) facts.elements = to_dims(tensor.to_ints());
  facts.constant = std::move(tensor);
  return facts;
}

bool Facts::is_shape_like() const {
  const DType dtype = type.dtype;
  if (dtype != DType::kInt64 && dtype != DType::kInt32 && dtype != DType::kBool) return false;
  if (!shape || shape->size() > 1) return false;
  const Dim size = product(*shape);
  return size.is_constant() && size.value() >= 0 && size.value() <= kMaxElements;
}

}  // namespace onward
