#include "providers/dml/kernels/table.h"

namespace onward::dml {
namespace {

DType unit_of(DType dtype) {
  return size_of(dtype) == 1   ? DType::kUInt8
         : size_of(dtype) == 2 ? DType::kUInt16
                               : DType::kUInt32;
}

}  // namespace

Operand Task::input(size_t i, Shape sizes, Ints strides) const {
  if (!s.has(i)) return {Operand::Role::kInput};
  return {Operand::Role::kInput, static_cast<int>(i), s.dtype(i), std::move(sizes),
          std::move(strides)};
}

Operand Task::weight(size_t i, Shape sizes, Ints strides) const {
  Operand operand = input(i, std::move(sizes), std::move(strides));
  const Tensor* constant = s.has(i) ? node.input(i)->constant() : nullptr;
  operand.is_owned = may_own && constant != nullptr && !constant->is_on_host();
  return operand;
}

Operand Task::output(size_t i, Shape sizes, Ints strides) const {
  if (i >= s.output_count()) return {Operand::Role::kOutput};
  return {Operand::Role::kOutput, static_cast<int>(i), s.out_dtype(i), std::move(sizes),
          std::move(strides)};
}

Operand raw(Operand operand) {
  if (size_of(operand.dtype) == 8) {
    operand.sizes.push_back(2);
    for (int64_t& stride : operand.strides) stride *= 2;
    if (!operand.strides.empty()) operand.strides.push_back(1);
  }
  operand.dtype = unit_of(operand.dtype);
  return operand;
}

OperatorTable::OperatorTable(Capabilities capabilities) : capabilities_(std::move(capabilities)) {
  for (const auto add_family :
       {add_convolution, add_activations, add_elementwise, add_indexing, add_matmul,
        add_normalization, add_pooling, add_reductions, add_movement}) {
    add_family(*this);
  }
}

void OperatorTable::add(std::string_view op, unsigned types, Describe describe, Accepts accepts) {
  entries_.emplace(op, Entry{types, std::move(describe), std::move(accepts)});
}

bool OperatorTable::is_among(DType dtype, unsigned types) const {
  if (types == kRaw) return dtype != DType::kString && size_of(dtype) <= 8 && has(unit_of(dtype));
  if (!has(dtype) || (size_of(dtype) == 8 && capabilities_.level < FeatureLevel::k5)) return false;
  const Types own = dtype == DType::kBool ? kBools
                    : is_float(dtype)     ? kFloats
                    : size_of(dtype) >= 4 ? kWords
                                          : kNarrow;
  return (types & own) != 0;
}

bool OperatorTable::accepts(const Node& node) const {
  const auto it = entries_.find(node.op().name);
  return it != entries_.end() && node.input(0)->facts.type.is_tensor() &&
         is_among(node.input(0)->dtype(), it->second.types) &&
         (!it->second.accepts || it->second.accepts(node));
}

}  // namespace onward::dml
