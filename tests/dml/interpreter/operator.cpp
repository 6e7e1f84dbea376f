#include "operator.h"

#include <algorithm>

namespace onward::dml::interpreter {
namespace {

View checked(const TensorDesc* tensor, unsigned types, size_t least, size_t most) {
  expect(tensor != nullptr, "a tensor that is needed is null");
  View view(*tensor);
  expect((bit(view.type) & types) != 0,
         "the operator does not support this DataType at this feature level");
  expect(view.rank() >= least && view.rank() <= most,
         "the operator does not support this DimensionCount");
  return view;
}

void check_bindings(const std::vector<View>& views, std::span<const Range> ranges, bool owned) {
  expect(views.size() == ranges.size(),
         "the number of bindings must be that of the tensors, optional ones included");
  for (size_t i = 0; i < views.size(); ++i) {
    const Range& range = ranges[i];
    expect((range.resource != nullptr) == (views[i] && views[i].is_owned == owned),
           "a tensor is bound at initialization if DirectML owns it, and else at execution");
    if (range.resource == nullptr) continue;
    expect(range.offset % std::max(kTensorAlignment, views[i].alignment) == 0,
           "a binding's Offset is not aligned");
    expect(range.bytes >= views[i].total_bytes, "a binding is smaller than TotalTensorSizeInBytes");
    expect(range.offset + range.bytes <= range.resource_bytes,
           "a binding goes past the end of its resource");
  }
}

}  // namespace

Operator::Operator(const OperatorDesc& description, FeatureLevel level) : level(level) {
  expect(description.Desc != nullptr, "an operator's Desc is null");
  expect(read_elementwise(description, *this) || read_movement(description, *this) ||
             read_products(description, *this) || read_reductions(description, *this),
         "the interpreter does not know this operator");
}

View Operator::input(const TensorDesc* tensor, unsigned types, size_t least, size_t most) {
  return inputs_.emplace_back(checked(tensor, types, least, most));
}

View Operator::optional_input(const TensorDesc* tensor, unsigned types) {
  return tensor != nullptr ? input(tensor, types) : inputs_.emplace_back();
}

View Operator::output(const TensorDesc* tensor, unsigned types, size_t least, size_t most) {
  const View& view = outputs_.emplace_back(checked(tensor, types, least, most));
  expect(!view.is_owned, "only inputs may be owned by DirectML");
  for (size_t axis = 0; axis < view.rank(); ++axis)
    expect(view.strides[axis] != 0 || view.sizes[axis] == 1, "an output may not be broadcast");
  return view;
}

void Operator::no_output(const TensorDesc* tensor) {
  expect(tensor == nullptr, "the interpreter lacks this optional output");
  outputs_.emplace_back();
}

void Operator::check_initialization(std::span<const Range> inputs) const {
  if (!inputs.empty() || std::ranges::any_of(inputs_, &View::is_owned))
    check_bindings(inputs_, inputs, true);
}

void Operator::check_execution(std::span<const Range> inputs,
                               std::span<const Range> outputs) const {
  check_bindings(inputs_, inputs, false);
  check_bindings(outputs_, outputs, false);
  for (const Range& output : outputs) {
    expect(output.resource == nullptr ||
               (std::ranges::count(inputs, output.resource, &Range::resource) == 0 &&
                std::ranges::count(outputs, output.resource, &Range::resource) == 1),
           "a resource that is bound for an output may be bound for nothing else");
  }
}

void Operator::run(Memory inputs, Memory outputs) const {
  std::vector<Numbers> given(inputs_.size());
  for (size_t i = 0; i < given.size(); ++i) given[i] = inputs_[i].load(inputs[i]);
  const std::vector<Numbers> results = compute(given);
  for (size_t i = 0; i < results.size(); ++i) outputs_[i].store(results[i], outputs[i]);
}

}  // namespace onward::dml::interpreter
