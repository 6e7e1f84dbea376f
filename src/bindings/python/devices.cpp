// Devices other than the host, and tensors on them.

#include "bindings/python/bindings.h"
#include "providers/builtin.h"

namespace onward::python {
namespace {

Tensor zeros(Device& device, int64_t type, const Shape& shape) {
  const DType dtype = dtype_from_onnx(type);
  require(dtype != DType::kString, "strings cannot be on {}", device);
  Tensor tensor(dtype, shape,
                Buffer::allocate(device.shared_from_this(), element_count(shape) * size_of(dtype)));
  const auto stream = device.create_stream();
  stream->clear(tensor.address(), tensor.byte_size());
  stream->synchronize();
  return tensor;
}

Tensor tensor_at(Device& device, int64_t type, const Shape& shape, uintptr_t address) {
  return foreign_tensor(device, dtype_from_onnx(type), shape, {reinterpret_cast<void*>(address)});
}

void copy_from(const Tensor& self, nb::handle source) {
  std::vector<nb::object> keep_alive;
  const Datum given = to_datum(source, {self.dtype()}, keep_alive);
  const Unlocked unlocked;
  self.copy_from(given.tensor());
}

nb::object to_host(const Tensor& self) {
  Tensor copy;
  {
    const Unlocked unlocked;
    copy = self.on_host();
  }
  return to_python(copy);
}

}  // namespace

Tensor foreign_tensor(Device& device, DType dtype, const Shape& shape, Address address,
                      std::function<void()> release) {
  require(dtype != DType::kString, "strings cannot be on {}", device);
  const size_t bytes = element_count(shape) * size_of(dtype);
  address = bytes > 0 ? device.adopt(address, bytes) : Address();
  return {dtype, shape,
          std::make_shared<Buffer>(device, address.handle, address.offset + bytes,
                                   Buffer::Ownership::kBorrowed, std::move(release)),
          address.offset};
}

void bind_devices(nb::module_& module) {
  const auto unlocked = nb::call_guard<Unlocked>();
  // A GPU's device is never destroyed.
  nb::class_<Device>(module, "Device")
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("index", &Device::index)
      .def("zeros", zeros, unlocked)
      .def("tensor_at", tensor_at, unlocked);
  module.def(
      "open_device",
      [](const std::string& provider, int index) {
        return frontend::open_device(provider, index).get();
      },
      nb::rv_policy::reference, unlocked);
  nb::class_<Tensor>(module, "DeviceTensor")
      .def_prop_ro("device", &Tensor::device, nb::rv_policy::reference)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("dtype", [](const Tensor& self) { return numpy_dtype(self.dtype()); })
      .def_prop_ro("nbytes", &Tensor::byte_size)
      .def_prop_ro(
          "address",
          [](const Tensor& self) {
            return reinterpret_cast<uintptr_t>(self.device().publish(self.address()).handle);
          })
      .def("copy_from", copy_from)
      .def("to_host", to_host);
}

}  // namespace onward::python
