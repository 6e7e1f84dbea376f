// DLPack, for tensors on devices. nanobind's arrays would add an offset to an OpenCL buffer's
// handle.

#include <dlpack/dlpack.h>

#include "bindings/python/bindings.h"

namespace onward::python {
namespace {

constexpr const char* kUnused = "dltensor";

/// This is kDLBool, which the header has only since DLPack 0.8.
constexpr uint8_t kBoolCode = 6;

std::optional<DLDataType> label_of(DType dtype) {
  const auto labelled = [&](uint8_t code) {
    return DLDataType{code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
  };
  if (dtype == DType::kBool) return labelled(kBoolCode);
  if (dtype == DType::kBFloat16) return labelled(kDLBfloat);
  if (info(dtype).family == DTypeFamily::kComplex) return labelled(kDLComplex);
  if (dtype != DType::kFloat16 && !is_native_number(dtype)) return std::nullopt;
  return labelled(is_float(dtype) ? kDLFloat : is_signed_integer(dtype) ? kDLInt : kDLUInt);
}

DType dtype_of_label(DLDataType label) {
  for (int number = 1; number < kDTypeCount; ++number) {
    const auto own = label_of(static_cast<DType>(number));
    if (own && own->code == label.code && own->bits == label.bits && own->lanes == label.lanes)
      return static_cast<DType>(number);
  }
  fail(ErrorCode::kInvalidArgument, "DLPack's type {} of {} bits is none that Onward takes",
       label.code, label.bits);
}

nb::object to_device_capsule(const Tensor& given, int32_t device_type) {
  const auto label = label_of(given.dtype());
  if (!label)
    throw nb::buffer_error(text("DLPack cannot hold {}; use numpy()", given.dtype()).c_str());
  struct Export {
    DLManagedTensor managed;
    Tensor tensor;
    Ints strides;
  };
  const Address address = given.device().publish(given.address());
  auto* own = new Export{{}, given, strides_of(given.shape())};
  own->managed = {{address.handle,
                   {static_cast<DLDeviceType>(device_type), given.device().index()},
                   static_cast<int32_t>(given.rank()),
                   *label,
                   const_cast<int64_t*>(own->tensor.shape().data()),
                   own->strides.data(),
                   address.offset},
                  own,
                  [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return nb::steal(PyCapsule_New(&own->managed, kUnused, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnused));
    managed->deleter(managed);
  }));
}

DLManagedTensor* contents_of(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kUnused) == 0) return nullptr;
  return static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kUnused));
}

std::optional<std::pair<int32_t, int32_t>> device_of(nb::handle capsule) {
  const DLManagedTensor* managed = contents_of(capsule);
  if (managed == nullptr) return std::nullopt;
  return std::pair<int32_t, int32_t>(managed->dl_tensor.device.device_type,
                                     managed->dl_tensor.device.device_id);
}

Tensor from_capsule(nb::handle capsule, Device& device) {
  DLManagedTensor* managed = contents_of(capsule);
  require(managed != nullptr, "expected an unused DLPack tensor");
  const DLTensor& given = managed->dl_tensor;
  const Shape shape(given.shape, given.shape + given.ndim);
  const bool is_empty = element_count(shape) == 0;
  const Ints dense = strides_of(shape);
  for (size_t axis = 0; axis < shape.size() && given.strides != nullptr && !is_empty; ++axis) {
    require(shape[axis] == 1 || given.strides[axis] == dense[axis],
            "expected a contiguous tensor on {}; make it so, as with tensor.contiguous()", device);
  }
  Tensor tensor = foreign_tensor(device, dtype_of_label(given.dtype), shape,
                                 {given.data, given.byte_offset}, [managed] {
                                   if (managed->deleter != nullptr) managed->deleter(managed);
                                 });
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return tensor;
}

}  // namespace

void bind_device_dlpack(nb::module_& module) {
  module.def("capsule_device", device_of, nb::arg().none());
  module.def("from_device_capsule", from_capsule);
  module.def("to_device_capsule", to_device_capsule);
}

}  // namespace onward::python
