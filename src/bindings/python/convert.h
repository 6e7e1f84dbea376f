// Python objects to and from the engine's values.
#pragma once

#include <nanobind/nanobind.h>

#include "graph/model.h"

namespace onward::python {

namespace nb = nanobind;

/// This must be called once, before anything else here.
void import_numpy();

/// An array that is contiguous, aligned and in the machine's byte order is not copied: the result
/// is a view of it, and `keep_alive` gets a reference. What is not an array is converted to `type`.
/// A tensor on a device stays there.
Datum to_datum(nb::handle object, const Type& type, std::vector<nb::object>& keep_alive);
/// Converts as `to_datum` does, but copies a tensor that is on a device to the host.
inline Tensor to_host_tensor(nb::handle object, DType dtype, std::vector<nb::object>& keep_alive) {
  return to_datum(object, {dtype}, keep_alive).tensor().on_host();
}

/// Returns the memory of an array or of a tensor on a device, for a run to write the output `name`
/// into. It is never a copy, except of an array of strings. The object must outlive it.
Tensor to_target(nb::handle object, std::string_view name);

/// An array takes over the tensor's storage.
nb::object to_python(const Datum& datum);

nb::object numpy_dtype(DType dtype);

/// Text from a file need not be valid UTF-8, so any bytes that are not are replaced.
nb::str to_text(std::string_view bytes);
/// Decodes a path as `os.fsdecode` does, so that the result names the same file.
nb::str to_path_text(std::string_view path);

/// Takes a str or bytes. A lone surrogate in a str stands for a byte, as it does in paths.
std::string to_bytes(nb::handle item);
/// Returns a view of a str that names an input or an output, and throws for any other object.
std::string_view to_name(nb::handle object);

}  // namespace onward::python
