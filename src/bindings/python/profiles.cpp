// Profiles and their traces.

#include "base/system/path.h"
#include "bindings/python/bindings.h"
#include "frontend/trace.h"

namespace onward::python {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

nb::list events_of(const Profile& profile) {
  nb::list list;
  for (const Profile::Event& event : profile.events) {
    nb::dict entry;
    entry["node"] = to_text(event.node);
    entry["op"] = to_text(event.op);
    entry["provider"] = event.provider;
    entry["shape"] = event.shape;
    entry["flops"] = event.flops;
    entry["start_us"] = Microseconds(event.start).count();
    entry["duration_us"] = Microseconds(event.duration).count();
    list.append(entry);
  }
  return list;
}

}  // namespace

void bind_profiles(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::init())
      .def("events", events_of)
      .def("elapsed_us",
           [](const Profile& self) {
             return Microseconds(Profile::Clock::now() - self.origin).count();
           })
      .def("trace", [](const Profile& self) { return frontend::trace_events(self); })
      .def("trace_as",
           [](const Profile& self, int64_t id, const std::string& name, double shift_us) {
             return frontend::trace_events(self, {id, name, shift_us});
           });
  module.def("write_trace", frontend::write_trace, nb::call_guard<Unlocked>());
  module.def("stamped_trace_path", [](const std::filesystem::path& prefix) {
    return to_path_text(to_utf8(frontend::stamped_trace_path(prefix)));
  });
}

}  // namespace onward::python
