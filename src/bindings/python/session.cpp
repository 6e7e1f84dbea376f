// Creating and running sessions.

#include "bindings/python/session.h"

#include "frontend/background.h"

namespace onward::python {
namespace {

using frontend::InferenceSession;

/// Only the main thread can run Python's signal handlers, so any other asks just once.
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

/// The request's feeds are views of what `keep_alive` gets.
void add_names_and_inputs(frontend::Request& request, const InferenceSession& session,
                          nb::handle names, const nb::dict& inputs,
                          std::vector<nb::object>& keep_alive) {
  if (!names.is_none()) {
    require(!PyUnicode_Check(names.ptr()),
            "expected a list of output names, or None, got a string");
    for (nb::handle name : names)
      request.fetches.push_back({session.engine().output_index(to_name(name))});
  }
  request.feeds = to_feeds(inputs, session, keep_alive);
}

nb::list to_list(const std::vector<Datum>& values) {
  nb::list list;
  for (const Datum& value : values) list.append(to_python(value));
  return list;
}

nb::list run(const InferenceSession& session, nb::handle names, const nb::dict& inputs,
             Profile* profile, const RunSettings& settings) {
  frontend::Request request = to_request(settings);
  request.poll = SignalPoll();
  request.profile = profile;
  std::vector<nb::object> keep_alive;
  add_names_and_inputs(request, session, names, inputs, keep_alive);
  std::vector<Datum> outputs;
  {
    const Unlocked unlocked;
    outputs = session.run(request);
  }
  return to_list(outputs);
}

nb::str message_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const nb::python_error& error) {
    const nb::str message(error.value());
    return nb::len(message) > 0 ? message : nb::str(error.type().attr("__name__"));
  } catch (const std::bad_alloc&) {
    return to_text(kOutOfMemory);
  } catch (const std::exception& error) {
    return to_text(error.what());
  }
}

/// Holds all the Python objects of an asynchronous run, and reports its end to the user's callback.
struct PendingRun {
  void operator()(const std::vector<Datum>& outputs, std::exception_ptr error) const {
    const Locked locked;
    nb::list list;
    try {
      list = to_list(outputs);
    } catch (...) {
      error = std::current_exception();
    }
    try {
      (*callback)(list, *user_data, error ? message_of(error) : nb::str(""));
    } catch (nb::python_error& raised) {
      raised.discard_as_unraisable(*callback);
    }
  }

  std::shared_ptr<const nb::object> callback;
  std::shared_ptr<const nb::object> user_data;
  /// The run's feeds are views of this list's items.
  std::shared_ptr<const nb::object> keep_alive = {};
};

void run_async(const InferenceSession& session, nb::handle names, const nb::dict& inputs,
               nb::object callback, nb::object user_data, const RunSettings& settings) {
  PendingRun pending = {shared(std::move(callback)), shared(std::move(user_data))};
  frontend::Request request = to_request(settings);
  std::vector<nb::object> keep_alive;
  std::exception_ptr mistake;
  try {
    add_names_and_inputs(request, session, names, inputs, keep_alive);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C is for the caller.
    mistake = std::current_exception();
  } catch (const Error&) {
    mistake = std::current_exception();
  }
  // A wrong name or input goes to the callback, as any other failure of the run does.
  if (mistake) return frontend::run_in_background([pending, mistake] { pending({}, mistake); });
  pending.keep_alive = shared(nb::cast(keep_alive));
  session.run_async(std::move(request), std::move(pending));
}

void open_session(InferenceSession* self, nb::handle source, const Config& config) {
  const onnx::Source model = to_source(source);
  const Unlocked unlocked;
  new (self) InferenceSession(model, config);
}

nb::dict data_files(const InferenceSession& session) {
  nb::dict files;
  for (const auto& [name, path] : session.engine().metadata().data_files)
    files[to_text(name)] = to_path_text(path);
  return files;
}

nb::list placements_of(const InferenceSession& session) {
  nb::list list;
  for (const Placement& each : session.engine().placements())
    list.append(
        nb::make_tuple(to_text(each.node), each.op, to_text(each.provider), to_text(each.reason)));
  return list;
}

void save_optimized(nb::handle source, const Config& config, const std::filesystem::path& target,
                    bool external_data) {
  const onnx::Source original = to_source(source);
  frontend::Options options = config;
  options.save.external_data = external_data;
  const Unlocked unlocked;
  frontend::save_optimized_model(original, std::move(options), target);
}

}  // namespace

std::vector<Feed> to_feeds(const nb::dict& inputs,
                           FunctionRef<const Port&(std::string_view)> port_named,
                           std::vector<nb::object>& keep_alive) {
  std::vector<Feed> feeds;
  feeds.reserve(inputs.size());
  keep_alive.reserve(keep_alive.size() + inputs.size());
  for (const auto item : inputs) {
    const Port& port = port_named(to_name(item.first));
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

std::vector<Feed> to_feeds(const nb::dict& inputs, const InferenceSession& session,
                           std::vector<nb::object>& keep_alive) {
  const auto port_named = [&engine = session.engine()](std::string_view name) -> const Port& {
    return engine.inputs()[engine.input_index(name)];
  };
  return to_feeds(inputs, port_named, keep_alive);
}

frontend::Request to_request(const RunSettings& settings) {
  if (!settings) return {};
  const auto& [state, severity, logid] = *settings;
  return {.terminate = state->terminate, .logger = make_logger(severity, logid)};
}

std::function<void()> signal_poll() { return SignalPoll(); }

void bind_session(nb::module_& module) {
  nb::class_<RunState>(module, "RunState")
      .def(nb::init())
      .def_prop_rw(
          "terminate", [](const RunState& self) { return self.terminate->load(); },
          [](RunState& self, bool value) { *self.terminate = value; });
  using Self = const InferenceSession&;
  nb::class_<InferenceSession>(module, "Session")
      .def("__init__", open_session)
      .def("run", run, nb::arg().none(), nb::arg(), nb::arg("profile") = nb::none(),
           nb::arg("settings") = nb::none())
      .def("run_async", run_async, nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("is_profiling", &InferenceSession::is_profiling)
      .def("profiling_start_ns", &InferenceSession::profiling_start_ns)
      .def("end_profiling", &InferenceSession::end_profiling, nb::call_guard<Unlocked>())
      .def("data_files", data_files)
      .def("placements", placements_of)
      .def("inputs", [](Self self) { return describe(self.engine().inputs()); })
      .def("outputs", [](Self self) { return describe(self.engine().outputs()); })
      .def("metadata", [](Self self) { return describe(self.engine().metadata()); })
      .def("providers", [](Self self) { return frontend::provider_names(self.engine()); })
      .def("threads", [](Self self) { return self.engine().environment().threads(); });
  module.def(
      "finish_async_runs", [] { frontend::finish_background_work(SignalPoll()); },
      nb::call_guard<Unlocked>());
  module.def("save_optimized", save_optimized);
}

}  // namespace onward::python
