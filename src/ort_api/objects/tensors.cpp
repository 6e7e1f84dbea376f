// The functions that make and read tensors.

#include <algorithm>
#include <cstring>

#include "ort_api/objects/serve.h"
#include "ort_api/objects/value.h"

namespace onward::ort {
namespace {

std::span<std::string> strings_of(const OrtValue& value) {
  require(value.storage().dtype() == DType::kString, "expected a tensor of strings, got {}",
          value.type());
  return value.storage().span<std::string>();
}

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span strings = strings_of(value);
  return item_at(strings, index, "strings");
}

size_t total_length(const OrtValue& value) {
  size_t bytes = 0;
  for (const std::string& string : strings_of(value)) bytes += string.size();
  return bytes;
}

void* element_at(const OrtValue& value, std::span<const int64_t> index) {
  const Tensor* tensor = value.as_target();
  require(tensor != nullptr && tensor->dtype() != DType::kString,
          "expected a tensor of numbers that each have an address, got {}", value.type());
  const Shape& shape = tensor->shape();
  require(std::ranges::equal(index, shape, [](int64_t i, int64_t n) { return i >= 0 && i < n; }),
          "the index {} is not within the shape {}", to_string(index), shape);
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + index[axis];
  return static_cast<std::byte*>(value.data()) + position * size_of(tensor->dtype());
}

void serve_tensor_makers() {
  serve<&OrtApi::CreateTensorAsOrtValue>([](OrtAllocator& allocator, const int64_t* shape,
                                            size_t rank, ONNXTensorElementDataType type,
                                            OrtValue*& out) {
    out = new OrtValue(
        OrtValue::allocated(dtype_numbered(type), given_shape(shape, rank), allocator));
  });
  serve<&OrtApi::CreateTensorWithDataAsOrtValue>(
      [](const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* shape, size_t rank,
         ONNXTensorElementDataType type, OrtValue*& out) {
        out = new OrtValue(
            OrtValue::lent(dtype_numbered(type), given_shape(shape, rank), memory, data, bytes));
      });
  serve<&OrtApi::CreateTensorWithDataAndDeleterAsOrtValue>(
      [](OrtAllocator& deleter, void* data, size_t bytes, const int64_t* shape, size_t rank,
         ONNXTensorElementDataType type, OrtValue*& out) {
        const OrtMemoryInfo* memory = deleter.Info(&deleter);
        require(memory != nullptr, "expected the deleter's Info to describe its memory, got null");
        out = new OrtValue(OrtValue::lent(dtype_numbered(type), given_shape(shape, rank), *memory,
                                          data, bytes,
                                          [&deleter, data] { deleter.Free(&deleter, data); }));
      });
}

void serve_strings() {
  serve<&OrtApi::FillStringTensor>([](OrtValue& value, const char* const* strings, size_t count) {
    const std::span own = strings_of(value);
    require(count == own.size(), "expected the tensor's {} strings, got {}", own.size(), count);
    std::ranges::copy(all_given(strings, count, "strings"), own.begin());
  });
  serve<&OrtApi::FillStringTensorElement>([](OrtValue& value, const std::string& string,
                                             size_t index) { string_at(value, index) = string; });
  serve<&OrtApi::GetResizedStringTensorElementBuffer>(
      [](OrtValue& value, size_t index, size_t bytes, char*& out) {
        std::string& string = string_at(value, index);
        string.resize(bytes);
        out = string.data();
      });
  serve<&OrtApi::GetStringTensorDataLength>(
      [](const OrtValue& value, size_t& out) { out = total_length(value); });
  serve<&OrtApi::GetStringTensorContent>(
      [](const OrtValue& value, void* bytes, size_t room, size_t* offsets, size_t count) {
        const std::span strings = strings_of(value);
        const size_t needed = total_length(value);
        require(count == strings.size(), "expected {} offsets, got {}", strings.size(), count);
        require(room >= needed, "expected room for {} bytes, got room for {}", needed, room);
        char* const start = given(static_cast<char*>(bytes), needed, "bytes").data();
        char* next = start;
        for (size_t i = 0; i < count; ++i) {
          given(offsets, count, "offsets")[i] = next - start;
          next = std::ranges::copy(strings[i], next).out;
        }
      });
  serve<&OrtApi::GetStringTensorElementLength>(
      [](const OrtValue& value, size_t index, size_t& out) {
        out = string_at(value, index).size();
      });
  serve<&OrtApi::GetStringTensorElement>(
      [](const OrtValue& value, size_t room, size_t index, void* bytes) {
        fill_array(string_at(value, index), static_cast<char*>(bytes), room, "bytes");
      });
}

}  // namespace

void serve_tensors() {
  serve_tensor_makers();
  serve_strings();
  serve<&OrtApi::GetTensorMutableData>([](OrtValue& value, void*& out) { out = value.data(); });
  serve<&OrtApi::GetTensorData>(
      [](const OrtValue& value, const void*& out) { out = value.data(); });
  serve<&OrtApi::TensorAt>([](OrtValue& value, const int64_t* index, size_t rank, void*& out) {
    out = element_at(value, given(index, rank, "indices"));
  });
  serve<&OrtApi::GetTensorTypeAndShape>([](const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
    out = new OrtTensorTypeAndShapeInfo{value.type().dtype, value.shape()};
  });
  serve<&OrtApi::GetTensorElementTypeAndShapeDataReference>(
      [](const OrtValue& value, ONNXTensorElementDataType& type, const int64_t*& shape,
         size_t& rank) {
        rank = value.shape().size();
        shape = rank > 0 ? value.shape().data() : nullptr;
        type = number_of(value.type().dtype);
      });
  serve<&OrtApi::GetTensorSizeInBytes>([](const OrtValue& value, size_t& out) {
    require(value.storage().dtype() != DType::kString,
            "a tensor of strings has no fixed size; use GetStringTensorDataLength");
    out = value.storage().byte_size();
  });
  serve<&OrtApi::GetTensorMemoryInfo>(
      [](const OrtValue& value, const OrtMemoryInfo*& out) { out = &value.memory_info(); });
  serve<&OrtEpApi::Value_GetMemoryDevice>(
      [](const OrtValue& value) { return &value.memory_info().device; });
  serve<&OrtApi::CopyTensors>([](const OrtEnv&, const OrtValue* const* sources,
                                 OrtValue* const* targets, OrtSyncStream*, size_t count) {
    all_given(sources, count, "sources");
    all_given(targets, count, "targets");
    for (size_t i = 0; i < count; ++i) targets[i]->storage().copy_from(sources[i]->storage());
  });
}

}  // namespace onward::ort
