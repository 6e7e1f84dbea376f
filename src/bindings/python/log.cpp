#include "bindings/python/bindings.h"

namespace onward::python {
namespace {

void set_callback(nb::object callback) {
  if (callback.is_none()) return set_log_sink({});
  set_log_sink([held = shared(std::move(callback))](Severity severity, std::string_view id,
                                                    std::string_view message) {
    const Locked locked;
    try {
      (*held)(static_cast<int>(severity), "onward", to_text(id), "", to_text(message));
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C must still stop the run.
      error.discard_as_unraisable(*held);
    }
  });
}

}  // namespace

Logger make_logger(int severity, const std::string& id) {
  return {severity == -1 ? std::nullopt : std::optional(severity_numbered(severity)), id};
}

void bind_log(nb::module_& module) {
  module.def("set_log_severity",
             [](int severity) { set_default_severity(severity_numbered(severity)); });
  module.def("set_log_callback", set_callback, nb::arg().none());
}

}  // namespace onward::python
