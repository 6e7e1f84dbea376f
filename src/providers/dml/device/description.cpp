#include "providers/dml/device/description.h"

#include "base/memory/device.h"

namespace onward::dml {

DataType data_type(DType dtype) {
  using enum DataType;
  switch (dtype) {
    case DType::kFloat32:
      return kFloat32;
    case DType::kFloat16:
      return kFloat16;
    case DType::kBool:
    case DType::kUInt8:
      return kUInt8;
    case DType::kUInt16:
      return kUInt16;
    case DType::kUInt32:
      return kUInt32;
    case DType::kUInt64:
      return kUInt64;
    case DType::kInt8:
      return kInt8;
    case DType::kInt16:
      return kInt16;
    case DType::kInt32:
      return kInt32;
    case DType::kInt64:
      return kInt64;
    default:
      return kUnknown;
  }
}

uint32_t Description::field(int64_t number) {
  if (number < 0 || number > UINT32_MAX) throw Inexpressible();
  note(static_cast<uint32_t>(number));
  return static_cast<uint32_t>(number);
}

const uint32_t* Description::field(const Ints& numbers) {
  field(std::ssize(numbers));
  std::vector<uint32_t> narrow;
  for (const int64_t number : numbers) narrow.push_back(field(number));
  return keep(std::move(narrow))->data();
}

const int32_t* Description::field(const Signed& numbers) {
  std::vector<int32_t> narrow;
  for (const int64_t number : numbers.numbers) {
    if (number < INT32_MIN || number > INT32_MAX) throw Inexpressible();
    note(narrow.emplace_back(static_cast<int32_t>(number)));
  }
  return keep(std::move(narrow))->data();
}

const TensorDesc* Description::field(const Operand& operand) {
  Port& port = (operand.role == Operand::Role::kInput ? inputs_ : outputs_)
                   .emplace_back(Port{operand.index});
  if (field(operand.index != Operand::kAbsent) == 0) return nullptr;
  const Shape& sizes = operand.sizes;
  if (sizes.size() > kMostDimensions || product(sizes) == 0) throw Inexpressible();
  // The stride of an axis of size 1 is never used, and a tensor that is seen to be packed is
  // faster.
  const Ints packed = strides_of(sizes);
  Ints strides = operand.strides.empty() ? packed : operand.strides;
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) strides[axis] = packed[axis];
    last += (sizes[axis] - 1) * strides[axis];
  }
  if (std::max(last + 1, product(sizes)) > UINT32_MAX) throw Inexpressible();
  port.bytes = round_up((last + 1) * static_cast<int64_t>(size_of(operand.dtype)), 4);
  port.is_owned = operand.is_owned;
  const BufferTensorDesc buffer = {
      field(data_type(operand.dtype)),
      field(operand.is_owned ? TensorFlags::kOwnedByDml : TensorFlags::kNone),
      field(std::ssize(sizes)),
      field(sizes),
      field(strides != packed) != 0 ? field(strides) : nullptr,
      port.bytes,
      Device::kAlignment};
  return keep(TensorDesc{TensorType::kBuffer, keep(buffer)});
}

const TensorDesc* Description::field(const std::vector<Operand>& operands) {
  std::vector<TensorDesc> tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands) tensors.push_back(*field(operand));
  return keep(std::move(tensors))->data();
}

}  // namespace onward::dml
