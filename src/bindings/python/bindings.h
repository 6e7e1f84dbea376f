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

namespace onward::python {

void bind_models(nb::module_& module);
void bind_session(nb::module_& module);

/// Loads a model from bytes, which must outlive it, or from a path. Releases the GIL meanwhile.
Model load_model(nb::handle source);

nb::list describe(const std::vector<Port>& ports);
nb::dict describe(const Metadata& metadata);

}  // namespace onward::python
