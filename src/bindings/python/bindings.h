// The parts of the extension module `onward._core`. It is private; python/onward holds the public
// names, and python/onward/_core.pyi this module's types.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/convert.h"
#include "bindings/python/gil.h"
#include "frontend/options.h"

namespace onward::python {

void bind_device_dlpack(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_generation(nb::module_& module);
void bind_io_binding(nb::module_& module);
void bind_log(nb::module_& module);
void bind_models(nb::module_& module);
void bind_options(nb::module_& module);
void bind_profiles(nb::module_& module);
void bind_providers(nb::module_& module);
void bind_quantization(nb::module_& module);
void bind_session(nb::module_& module);
void bind_compare(nb::module_& module);
void bind_training(nb::module_& module);

constexpr const char* kOutOfMemory = "out of memory; free some, or use a smaller model or inputs";

struct Config : frontend::Options {
  /// The options' tensors are views of these arrays.
  std::vector<nb::object> keep_alive;
};

/// Takes a path, or bytes, which must outlive the result and any model that is loaded from it.
onnx::Source to_source(nb::handle source);

/// `port_named` throws for an unknown name. The feeds are views of what `keep_alive` gets.
std::vector<Feed> to_feeds(const nb::dict& inputs,
                           FunctionRef<const Port&(std::string_view)> port_named,
                           std::vector<nb::object>& keep_alive);

/// Makes a view of another library's memory on a device. `release` is called when nothing needs
/// that any more.
Tensor foreign_tensor(Device& device, DType dtype, const Shape& shape, Address address,
                      std::function<void()> release = {});

/// Makes a `RunOptions::poll` that runs Python's signal handlers, so that Ctrl-C raises from within
/// a run.
std::function<void()> signal_poll();

/// A severity of -1 leaves it unset.
Logger make_logger(int severity, const std::string& id);

nb::list describe(const std::vector<Port>& ports);
nb::dict describe(const Metadata& metadata);

}  // namespace onward::python
