#include "ort_api/objects/value.h"

#include "base/memory/packed_bits.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

Type type_of(const Datum& datum, Type declared) {
  declared.optional = false;
  if (datum.is_tensor()) return {datum.tensor().dtype()};
  if (datum.is_map()) return {datum.map().values.dtype(), Kind::kMap, datum.map().keys.dtype()};
  if (datum.is_none() || datum.sequence().empty()) return declared;
  Type type = type_of(datum.sequence()[0], {});
  type.kind = type.is_tensor() ? Kind::kSequence : Kind::kSequenceOfMaps;
  return type;
}

size_t stored_bytes(DType dtype, const Shape& shape) {
  return packed_size(dtype, element_count(shape));
}

}  // namespace

OrtValue::OrtValue(Datum datum, const Type& type)
    : content_(std::move(datum)), type_(type_of(content_, type)) {
  if (!content_.is_tensor()) return;
  if (is_packed()) {
    packed_shape_ = content_.tensor().shape();
    content_ = pack_bits(content_.tensor().on_host());
  }
  memory_ = memory_info_of(content_.tensor().device());
}

OrtValue::OrtValue(DType dtype, Shape shape, std::shared_ptr<Buffer> buffer, OrtMemoryInfo memory,
                   size_t offset)
    : type_{dtype}, memory_(std::move(memory)) {
  if (is_packed()) {
    const Shape bytes = {static_cast<int64_t>(stored_bytes(dtype, shape))};
    content_ = Tensor(DType::kUInt8, bytes, std::move(buffer), offset);
    packed_shape_ = std::move(shape);
  } else {
    content_ = Tensor(dtype, std::move(shape), std::move(buffer), offset);
  }
}

OrtValue OrtValue::allocated(DType dtype, Shape shape, const std::shared_ptr<Device>& device) {
  if (dtype == DType::kString) {
    require(device == host_device(), "strings cannot be on {}", *device);
    return OrtValue(Tensor(dtype, std::move(shape)));
  }
  auto buffer = Buffer::allocate(device, stored_bytes(dtype, shape));
  return {dtype, std::move(shape), std::move(buffer), memory_info_of(*device)};
}

OrtValue OrtValue::allocated(DType dtype, Shape shape, OrtAllocator& allocator) {
  const OrtMemoryInfo* info = allocator.Info(&allocator);
  require(info != nullptr, "expected the allocator's Info to describe its memory, got null");
  const std::shared_ptr<Device> own = own_device(allocator);
  const std::shared_ptr<Device> device = own ? own : device_of(*info);
  OrtValue value;
  if (own || dtype == DType::kString) {
    value = allocated(dtype, std::move(shape), device);
  } else {
    void* block = allocate(allocator, stored_bytes(dtype, shape));
    value = borrowed(dtype, std::move(shape), *device, {block}, [&allocator, block] {
      if (block != nullptr) allocator.Free(&allocator, block);
    });
  }
  value.memory_ = *info;
  return value;
}

OrtValue OrtValue::borrowed(DType dtype, Shape shape, Device& device, Address address,
                            std::function<void()> release) {
  const size_t bytes = stored_bytes(dtype, shape);
  if (&device != host_device().get())
    address = bytes > 0 ? device.adopt(address, bytes) : Address();
  auto buffer = std::make_shared<Buffer>(
      device, address.handle, address.offset + bytes, Buffer::Ownership::kBorrowed,
      [alive = device.shared_from_this(), release = std::move(release)] {
        if (release) release();
      });
  return {dtype, std::move(shape), std::move(buffer), memory_info_of(device), address.offset};
}

OrtValue OrtValue::lent(DType dtype, Shape shape, const OrtMemoryInfo& memory, void* data,
                        size_t bytes, std::function<void()> release) {
  require(dtype != DType::kString,
          "strings cannot lie in the caller's memory; use CreateTensorAsOrtValue and "
          "FillStringTensor");
  const size_t needed = stored_bytes(dtype, shape);
  require(bytes >= needed, "not enough space: a {} tensor of shape {} needs {} bytes, got {}",
          dtype, shape, needed, bytes);
  require(data != nullptr || needed == 0, "expected {} bytes for the tensor, got null", needed);
  OrtValue value =
      borrowed(dtype, std::move(shape), *device_of(memory), {data}, std::move(release));
  value.memory_ = memory;
  return value;
}

ONNXType OrtValue::kind() const {
  if (type_.dtype == DType::kUndefined) return ONNX_TYPE_UNKNOWN;
  if (type_.is_tensor()) return ONNX_TYPE_TENSOR;
  return type_.kind == Kind::kMap ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE;
}

Datum OrtValue::datum() const {
  if (!content_.is_tensor() || !is_packed()) return content_;
  return unpack_bits(type_.dtype, packed_shape_, storage().on_host().data<uint8_t>());
}

const Tensor* OrtValue::as_target() const {
  return content_.is_tensor() && !is_packed() ? &content_.tensor() : nullptr;
}

OrtValue OrtValue::copy_with(OrtAllocator& allocator) const {
  OrtValue copy = allocated(type_.dtype, shape(), allocator);
  copy.storage().copy_from(storage());
  return copy;
}

const Tensor& OrtValue::storage() const { return content_.tensor(); }

const Shape& OrtValue::shape() const {
  const Tensor& stored = storage();
  return is_packed() ? packed_shape_ : stored.shape();
}

const OrtMemoryInfo& OrtValue::memory_info() const {
  storage();
  return memory_;
}

void* OrtValue::data() const { return pointer_to(storage().device(), storage().address()); }

}  // namespace onward::ort
