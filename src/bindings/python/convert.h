// Python objects to and from the engine's values.
#pragma once

#include <nanobind/nanobind.h>

#include "graph/model.h"

namespace onward::python {

namespace nb = nanobind;

/// Call once, before anything else here.
void import_numpy();

/// An array that is contiguous, aligned and in the machine's byte order is not copied: the result
/// is a view of it, and `keep_alive` gets a reference. What is not an array is converted to `type`.
/// A tensor on a device stays there.
Datum to_datum(nb::handle object, const Type& type, std::vector<nb::object>& keep_alive);
/// Likewise, but one on a device is copied to the host.
inline Tensor to_host_tensor(nb::handle object, DType dtype, std::vector<nb::object>& keep_alive) {
  return to_datum(object, {dtype}, keep_alive).tensor().on_host();
}

/// An array takes over the tensor's storage.
nb::object to_python(const Datum& datum);

nb::object numpy_dtype(DType dtype);

/// Text from a file need not be valid UTF-8. What is not, is replaced.
nb::str to_text(std::string_view bytes);

}  // namespace onward::python
