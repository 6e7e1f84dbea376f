// The functions that take any value, and those of sequences and maps.

#include "ort_api/objects/serve.h"
#include "ort_api/objects/value.h"

namespace onward::ort {
namespace {

/// A container keeps its own copy, since the caller may free or change the memory of a tensor.
Datum copy_for_container(const OrtValue& value) {
  const Datum datum = value.datum();
  return datum.is_tensor() ? datum.tensor().copy_to(host_device()) : datum;
}

OrtValue make_sequence(std::span<const OrtValue* const> values) {
  require(!values.empty(), "expected at least one item for the sequence, to give it a type");
  const Type& type = values[0]->type();
  require(values[0]->datum().is_tensor() || values[0]->datum().is_map(),
          "expected a sequence's items to be tensors or maps, got {}",
          values[0]->datum().kind_name());
  Datum::Sequence items;
  for (const OrtValue* value : values) {
    require(value->type().matches(type) && !value->datum().is_none(),
            "expected each item of the sequence to be a {}, got {}", type, value->type());
    items.push_back(copy_for_container(*value));
  }
  return OrtValue(items);
}

OrtValue make_map(std::span<const OrtValue* const> parts) {
  require(parts.size() == 2, "expected two values for a map, its keys and its values, got {}",
          parts.size());
  const Tensor keys = parts[0]->datum().tensor().on_host();
  const Tensor values = parts[1]->datum().tensor().on_host();
  require(keys.dtype() == DType::kInt64 || keys.dtype() == DType::kString,
          "expected a map's keys to be int64 or strings, got {}", keys.dtype());
  require(keys.rank() <= 1 && values.rank() <= 1 && keys.size() == values.size(),
          "expected a vector of keys and as many values, got the shapes {} and {}", keys.shape(),
          values.shape());
  // A map lists each key once, in order, with the first value that was given for it.
  const auto first_positions = [&]<class Key>(std::span<Key> all) {
    std::map<Key, int64_t> firsts;
    for (int64_t i = 0; i < std::ssize(all); ++i) firsts.try_emplace(all[i], i);
    Ints positions;
    for (const auto& entry : firsts) positions.push_back(entry.second);
    return positions;
  };
  const Ints order = keys.dtype() == DType::kString ? first_positions(keys.span<std::string>())
                                                    : first_positions(keys.span<int64_t>());
  const auto gathered = [&](const Tensor& source) {
    Tensor result(source.dtype(), {std::ssize(order)});
    for (int64_t i = 0; i < result.size(); ++i)
      result.part(i, {}).copy_from(source.part(order[i], {}));
    return result;
  };
  return OrtValue(Map{gathered(keys), gathered(values)});
}

/// A map's two parts are its keys and its values.
size_t part_count(const Datum& container) {
  require(container.is_map() || container.is_sequence(), "expected a sequence or a map, got {}",
          container.kind_name());
  return container.is_map() ? 2 : container.sequence().size();
}

OrtValue part_of(const Datum& container, int index, OrtAllocator& allocator) {
  const size_t count = part_count(container);
  if (index < 0 || static_cast<size_t>(index) >= count)
    throw StatusError(ORT_RUNTIME_EXCEPTION,
                      text("the value has {} parts, so there is none at index {}", count, index));
  if (container.is_map()) {
    const Map& map = container.map();
    return OrtValue(index == 0 ? map.keys : map.values).copy_with(allocator);
  }
  const Datum& item = container.sequence()[index];
  return item.is_map() ? OrtValue(item) : OrtValue(item).copy_with(allocator);
}

}  // namespace

void serve_containers() {
  serve<&OrtApi::ReleaseValue>([](OrtValue* value) { delete value; });
  serve<&OrtApi::HasValue>(
      [](const OrtValue& value, int& out) { out = value.has_value() ? 1 : 0; });
  serve<&OrtApi::IsTensor>(
      [](const OrtValue& value, int& out) { out = value.kind() == ONNX_TYPE_TENSOR ? 1 : 0; });
  serve<&OrtApi::IsSparseTensor>([](const OrtValue&, int& out) { out = 0; });
  serve<&OrtApi::GetValueType>([](const OrtValue& value, ONNXType& out) { out = value.kind(); });
  serve<&OrtApi::GetTypeInfo>([](const OrtValue& value, OrtTypeInfo*& out) {
    const bool has_shape = value.has_value() && value.type().is_tensor();
    out = value.kind() == ONNX_TYPE_UNKNOWN
              ? nullptr
              : new OrtTypeInfo(OrtTypeInfo::of(
                    value.type(), has_shape ? std::optional(value.shape()) : std::nullopt));
  });

  serve<&OrtApi::CreateValue>(
      [](const OrtValue* const* parts, size_t count, ONNXType kind, OrtValue*& out) {
        require(kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP,
                "expected ONNX_TYPE_SEQUENCE or ONNX_TYPE_MAP, got {}", static_cast<int>(kind));
        const std::span values = all_given(parts, count, "values");
        out = new OrtValue(kind == ONNX_TYPE_MAP ? make_map(values) : make_sequence(values));
      });
  serve<&OrtApi::GetValueCount>(
      [](const OrtValue& value, size_t& out) { out = part_count(value.datum()); });
  serve<&OrtApi::GetValue>(
      [](const OrtValue& value, int index, OrtAllocator& allocator, OrtValue*& out) {
        out = new OrtValue(part_of(value.datum(), index, allocator));
      });
}

}  // namespace onward::ort
