// Creating and running sessions.

#include "runtime/session.h"

#include "bindings/python/bindings.h"
#include "onnx/onnx.h"
#include "runtime/compare.h"

namespace onward::python {
namespace {

struct RunState {
  std::atomic<bool> terminate = false;
};

/// Only the main thread can run the handlers.
class SignalPoll {
 public:
  void operator()() {
    if (is_other_thread_) return;
    const Locked locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::object threading = nb::module_::import_("threading");
    is_other_thread_ =
        !threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
  }

 private:
  bool is_other_thread_ = false;
};

std::string_view name_in(nb::handle object) {
  Py_ssize_t size = 0;
  const char* data =
      PyUnicode_Check(object.ptr()) ? PyUnicode_AsUTF8AndSize(object.ptr(), &size) : nullptr;
  if (data == nullptr) {
    PyErr_Clear();
    fail(ErrorCode::kInvalidArgument, "expected a name to be a string, got {}",
         nb::repr(object).c_str());
  }
  return {data, static_cast<size_t>(size)};
}

std::vector<Feed> feeds_for(const Session& session, const nb::dict& inputs,
                            std::vector<nb::object>& keep_alive) {
  const auto port_named = [&](std::string_view name) -> const Port& {
    return session.inputs()[session.input_index(name)];
  };
  return to_feeds(inputs, port_named, keep_alive);
}

nb::list run(const Session& session, nb::handle names, const nb::dict& inputs, Profile* profile,
             const RunState* state, int log_severity, const std::string& logid,
             const std::vector<Device*>& devices) {
  std::vector<size_t> wanted;
  if (!names.is_none()) {
    require(!PyUnicode_Check(names.ptr()),
            "expected a list of output names, or None, got a string");
    for (nb::handle name : names) wanted.push_back(session.output_index(name_in(name)));
  }
  std::vector<nb::object> keep_alive;
  const std::vector<Feed> feeds = feeds_for(session, inputs, keep_alive);

  std::vector<std::shared_ptr<Device>> output_devices(wanted.empty() ? 0
                                                                     : session.outputs().size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool is_given = i < devices.size() && devices[i] != nullptr;
    output_devices[wanted[i]] = is_given ? devices[i]->shared_from_this() : host_device();
  }

  std::vector<Datum> results;
  Profile events = {.origin = profile != nullptr ? profile->origin : Profile::Clock::time_point()};
  Logger logger = make_logger(log_severity, logid);
  if (!logger.least) logger.least = session.environment().logger().least;
  if (logger.id.empty()) logger.id = session.environment().logger().id;
  {
    const Unlocked unlocked;
    results = session.run(feeds, {.profile = profile != nullptr ? &events : nullptr,
                                  .terminate = state != nullptr ? &state->terminate : nullptr,
                                  .poll = SignalPoll(),
                                  .logger = &logger,
                                  .output_devices = std::move(output_devices)});
  }
  // Threads may share a profile, so it changes only under the GIL.
  if (profile != nullptr) std::ranges::move(events.events, std::back_inserter(profile->events));

  nb::list outputs;
  for (size_t i = 0; i < (wanted.empty() ? results.size() : wanted.size()); ++i) {
    outputs.append(to_python(results[wanted.empty() ? i : wanted[i]]));
  }
  return outputs;
}

nb::list events_of(const Profile& profile) {
  using Microseconds = std::chrono::duration<double, std::micro>;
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

void open_session(Session* self, nb::handle source, const Config& config) {
  const onnx::Source model = to_source(source);
  const Unlocked unlocked;
  new (self) Session(config.load_model(model), config.session_config());
}

nb::dict data_files(const Session& session) {
  const auto decoded = [](const std::string& path) {
    return nb::steal(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
  };
  nb::dict files;
  for (const auto& [name, path] : session.metadata().data_files)
    files[to_text(name)] = decoded(path);
  return files;
}

nb::list placements_of(const Session& session) {
  nb::list list;
  for (const Placement& each : session.placements())
    list.append(
        nb::make_tuple(to_text(each.node), each.op, to_text(each.provider), to_text(each.reason)));
  return list;
}

void save_optimized(nb::handle source, const Config& config, const std::filesystem::path& target,
                    bool external_data) {
  const onnx::Source original = to_source(source);
  const Unlocked unlocked;
  Model model = config.load_model(original);
  optimize_model(model, config.session_config());
  onnx::save_model(model, target, {.external_data = external_data});
}

nb::dict describe_difference(const Difference& difference) {
  nb::dict entry;
  entry["value"] = to_text(difference.value);
  entry["error"] = difference.error;
  entry["detail"] = to_text(difference.detail);
  return entry;
}

/// `session` is the same model, for naming and typing the inputs.
nb::dict compare(nb::handle source, const Session& session, const nb::dict& inputs,
                 const Config& reference, const Config& candidate, double tolerance) {
  std::vector<nb::object> keep_alive;
  const std::vector<Feed> feeds = feeds_for(session, inputs, keep_alive);
  const onnx::Source original = to_source(source);
  Comparison comparison;
  {
    const Unlocked unlocked;
    comparison = compare_runs(reference.load_model(original), feeds, reference.session_config(),
                              candidate.session_config(), tolerance);
  }
  nb::list outputs;
  for (const Difference& difference : comparison.outputs)
    outputs.append(describe_difference(difference));
  nb::dict result;
  result["outputs"] = outputs;
  result["first"] = nb::none();
  if (comparison.first) {
    nb::dict first = describe_difference(comparison.first->difference);
    first["node"] = to_text(comparison.first->node);
    first["op"] = comparison.first->op;
    result["first"] = first;
  }
  return result;
}

}  // namespace

std::vector<Feed> to_feeds(const nb::dict& inputs,
                           FunctionRef<const Port&(std::string_view)> port_named,
                           std::vector<nb::object>& keep_alive) {
  std::vector<Feed> feeds;
  feeds.reserve(inputs.size());
  keep_alive.reserve(keep_alive.size() + inputs.size());
  for (const auto item : inputs) {
    const Port& port = port_named(name_in(item.first));
    try {
      feeds.push_back({port.name, to_datum(item.second, port.type, keep_alive)});
    } catch (Error& error) {
      error.add_context(text("input '{}'", port.name));
      throw;
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_ValueError)) throw;
      fail(ErrorCode::kInvalidArgument, "input '{}': {}", port.name,
           nb::str(error.value()).c_str());
    }
  }
  return feeds;
}

std::function<void()> signal_poll() { return SignalPoll(); }

void bind_session(nb::module_& module) {
  nb::class_<RunState>(module, "RunState")
      .def(nb::init())
      .def_prop_rw(
          "terminate", [](const RunState& self) { return self.terminate.load(); },
          [](RunState& self, bool value) { self.terminate = value; });
  nb::class_<Profile>(module, "Profile")
      .def(nb::init())
      .def("events", events_of)
      .def("elapsed_us", [](const Profile& self) {
        return std::chrono::duration<double, std::micro>(Profile::Clock::now() - self.origin)
            .count();
      });
  nb::class_<Session>(module, "Session")
      .def("__init__", open_session)
      .def("run", run, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg("state") = nb::none(),
           nb::arg("log_severity") = -1, nb::arg("logid") = "",
           nb::arg("devices").none() = std::vector<Device*>())
      .def("data_files", data_files)
      .def("placements", placements_of)
      .def("inputs", [](const Session& self) { return describe(self.inputs()); })
      .def("outputs", [](const Session& self) { return describe(self.outputs()); })
      .def("metadata", [](const Session& self) { return describe(self.metadata()); })
      .def("providers", frontend::provider_names)
      .def("threads", [](const Session& self) { return self.environment().threads(); });
  module.def("compare", compare);
  module.def("save_optimized", save_optimized);
}

}  // namespace onward::python
