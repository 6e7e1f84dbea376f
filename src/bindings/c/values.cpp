#include <cstring>

#include "bindings/c/api.h"
#include "frontend/plug_ins/operators.h"

using namespace onward;
using c::given;
using c::guarded;

namespace {

Shape shape_of(const int64_t* shape, size_t rank) {
  require(rank <= kMaxRank, "expected a rank of at most {}, got {}", kMaxRank, rank);
  const auto sizes = given(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

std::string& string_in(const OnwardValue* value, size_t index) {
  const Tensor& tensor = given(value, "tensor").datum.tensor();
  require(tensor.dtype() == DType::kString, "expected a tensor of strings, got one of {}",
          tensor.dtype());
  require(std::cmp_less(index, tensor.size()), "expected an index below {}, got {}", tensor.size(),
          index);
  return tensor.data<std::string>()[index];
}

}  // namespace

OnwardStatus onward_tensor_create(OnwardType type, const int64_t* shape, size_t rank,
                                  OnwardValue** tensor) {
  return c::create(tensor, "tensor", [&]() -> Datum {
    Tensor zeros(dtype_from_onnx(type), shape_of(shape, rank));
    if (zeros.dtype() != DType::kString) std::memset(zeros.bytes(), 0, zeros.byte_size());
    return zeros;
  });
}

OnwardStatus onward_tensor_borrow(OnwardType type, const int64_t* shape, size_t rank,
                                  const void* data, size_t bytes, OnwardValue** tensor) {
  return c::create(tensor, "tensor", [&]() -> Datum {
    const DType dtype = dtype_from_onnx(type);
    require(dtype != DType::kString,
            "strings cannot be borrowed; use onward_tensor_create and onward_tensor_set_string");
    given(static_cast<const char*>(data), bytes, "data");
    Tensor view = Tensor::borrow(dtype, shape_of(shape, rank), data);
    require(bytes == view.byte_size(), "expected {} bytes for {} of shape {}, got {}",
            view.byte_size(), dtype, view.shape(), bytes);
    const size_t alignment = size_of(dtype) / (info(dtype).family == DTypeFamily::kComplex ? 2 : 1);
    require(reinterpret_cast<uintptr_t>(data) % alignment == 0,
            "expected the data to be aligned to {} bytes; copy it", alignment);
    return view;
  });
}

OnwardStatus onward_tensor_wrap(OnwardType type, const int64_t* shape, size_t rank, void* data,
                                size_t bytes, OnwardValue** tensor) {
  const OnwardStatus status = onward_tensor_borrow(type, shape, rank, data, bytes, tensor);
  if (status == ONWARD_OK) (*tensor)->is_lent_for_writing = true;
  return status;
}

OnwardStatus onward_tensor_set_string(OnwardValue* tensor, size_t index, const char* text,
                                      size_t length) {
  return guarded([&] {
    const auto bytes = given(text, length, "text");
    string_in(tensor, index).assign(bytes.begin(), bytes.end());
  });
}

OnwardStatus onward_sequence_create(const OnwardValue* const* items, size_t count,
                                    OnwardValue** sequence) {
  return c::create(sequence, "sequence", [&]() -> Datum {
    Datum::Sequence all;
    for (const OnwardValue* item : given(items, count, "items"))
      all.push_back(given(item, "items").datum);
    return all;
  });
}

OnwardStatus onward_map_create(const OnwardValue* keys, const OnwardValue* values,
                               OnwardValue** map) {
  return c::create(map, "map", [&]() -> Datum {
    Map parts = {given(keys, "keys").datum.tensor(), given(values, "values").datum.tensor()};
    require(parts.keys.rank() == 1 && parts.keys.shape() == parts.values.shape(),
            "expected the keys and values to be vectors of one length, got {} and {}",
            parts.keys.shape(), parts.values.shape());
    return parts;
  });
}

void onward_value_destroy(OnwardValue* value) { delete value; }

OnwardKind onward_value_kind(const OnwardValue* value) {
  if (value == nullptr || value->datum.is_none()) return ONWARD_NOTHING;
  return value->datum.is_tensor() ? ONWARD_TENSOR
         : value->datum.is_map()  ? ONWARD_MAP
                                  : ONWARD_SEQUENCE;
}

OnwardStatus onward_tensor_array(const OnwardValue* tensor, OnwardArray* array) {
  return guarded(
      [&] { given(array, "array") = frontend::as_array(given(tensor, "tensor").datum.tensor()); });
}

OnwardStatus onward_tensor_string(const OnwardValue* tensor, size_t index, const char** text,
                                  size_t* length) {
  return guarded([&] {
    const std::string& string = string_in(tensor, index);
    std::tie(given(text, "text"), given(length, "length")) =
        std::pair(string.c_str(), string.size());
  });
}

size_t onward_value_item_count(const OnwardValue* value) {
  const OnwardKind kind = onward_value_kind(value);
  return kind == ONWARD_SEQUENCE ? value->datum.sequence().size() : kind == ONWARD_MAP ? 2 : 0;
}

OnwardStatus onward_value_item(const OnwardValue* value, size_t index, OnwardValue** item) {
  return c::create(item, "item", [&]() -> Datum {
    const Datum& whole = given(value, "value").datum;
    require(index < onward_value_item_count(value), "there is no item {} in {} of {} items", index,
            whole.kind_name(), onward_value_item_count(value));
    if (whole.is_sequence()) return whole.sequence()[index];
    return index == 0 ? whole.map().keys : whole.map().values;
  });
}
