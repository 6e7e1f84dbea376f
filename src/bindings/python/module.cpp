#include <array>

#include "base/error.h"
#include "base/numbers/random.h"
#include "base/system/task_trace.h"
#include "bindings/python/bindings.h"
#include "providers/cpu/peak.h"

namespace onward::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void*) {
  constexpr std::array kClasses = {
      "Fail", "InvalidArgument", "NoSuchFile", "InvalidProtobuf", "InvalidGraph", "NotImplemented"};
  const auto raise = [&](const Error& error) {
    const nb::object type =
        nb::module_::import_("onward.errors").attr(kClasses[static_cast<size_t>(error.code())]);
    PyErr_SetObject(type.ptr(), to_text(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  } catch (const std::bad_alloc&) {
    raise({ErrorCode::kFail, kOutOfMemory});
  }
}

void bind_machine(nb::module_& module) {
  module.def("isa", [] { return cpu::default_isa().name; });
  module.def("available_isas", [] {
    Strings names;
    for (const cpu::Isa& isa : cpu::available_isas()) names.emplace_back(isa.name);
    return names;
  });
  module.def("set_seed", set_seed);
  module.def("default_thread_count", default_thread_count);
  module.def("trace_tasks", [](const nb::callable& work) {
    TaskTrace trace;
    work();
    nb::list loops;
    for (const auto& [members, seconds] : trace.loops)
      loops.append(nb::make_tuple(members, seconds));
    return loops;
  });
  module.attr("MAX_MISSES") = Team::kMaxMisses;
  module.def(
      "peak_flops",
      [](int threads) { return cpu::measure_peak_flops(cpu::default_isa(), threads); },
      nb::call_guard<Unlocked>());
  module.def(
      "read_bandwidth",
      [](int threads) { return cpu::measure_read_bandwidth(cpu::default_isa(), threads); },
      nb::call_guard<Unlocked>());
}

}  // namespace
}  // namespace onward::python

NB_MODULE(_core, module) {
  using namespace onward::python;
  import_numpy();
  nb::register_exception_translator(translate_error);
  nb::set_leak_warnings(false);  // A session may well be alive when the interpreter exits.
  module.attr("version") = ONWARD_VERSION;
  bind_machine(module);
  bind_providers(module);
  bind_devices(module);
  bind_device_dlpack(module);
  bind_dlpack(module);
  bind_models(module);
  bind_options(module);
  bind_log(module);
  bind_profiles(module);
  bind_session(module);
  bind_compare(module);
  bind_quantization(module);
  bind_io_binding(module);
#ifdef ONWARD_GENERATION
  bind_generation(module);
#endif
#ifdef ONWARD_TRAINING
  bind_training(module);
#endif
}
