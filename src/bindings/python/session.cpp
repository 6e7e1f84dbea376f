// Creating and running sessions.

#include "runtime/session.h"

#include "bindings/python/bindings.h"
#include "onnx/onnx.h"
#include "providers/builtin.h"
#include "runtime/compare.h"

namespace onward::python {
namespace {

using ProviderList = std::vector<std::pair<std::string, ProviderRegistry::Options>>;

SessionConfig make_config(const ProviderList& providers, int level, int threads, int precision,
                          const Strings& disabled_rules) {
  return {.providers = builtin_providers().create(providers),
          .level = static_cast<OptimizationLevel>(level),
          .threads = threads,
          .precision = static_cast<Precision>(precision),
          .disabled_rules = {disabled_rules.begin(), disabled_rules.end()}};
}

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

std::vector<Feed> to_feeds(const Session& session, const nb::dict& inputs,
                           std::vector<nb::object>& keep_alive) {
  std::vector<Feed> feeds;
  feeds.reserve(inputs.size());
  for (const auto item : inputs) {
    const Port& port = session.inputs()[session.input_index(name_in(item.first))];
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

nb::list run(const Session& session, nb::handle names, const nb::dict& inputs, Profile* profile) {
  std::vector<size_t> wanted;
  if (!names.is_none()) {
    require(!PyUnicode_Check(names.ptr()),
            "expected a list of output names, or None, got a string");
    for (nb::handle name : names) wanted.push_back(session.output_index(name_in(name)));
  }
  std::vector<nb::object> keep_alive;
  const std::vector<Feed> feeds = to_feeds(session, inputs, keep_alive);

  std::vector<Datum> results;
  Profile events = {.origin = profile != nullptr ? profile->origin : Profile::Clock::time_point()};
  {
    const nb::gil_scoped_release unlocked;
    results = session.run(feeds, {.profile = profile != nullptr ? &events : nullptr});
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

Strings provider_names(const Session& session) {
  Strings names;
  for (const auto& provider : session.environment().providers())
    names.emplace_back(provider->name());
  return names;
}

void save_optimized(nb::handle source, const SessionConfig& config,
                    const std::filesystem::path& target, bool external_data) {
  Model model = load_model(source);
  const nb::gil_scoped_release unlocked;
  optimize_model(model, config);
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
                 const SessionConfig& reference, const SessionConfig& candidate, double tolerance) {
  std::vector<nb::object> keep_alive;
  const std::vector<Feed> feeds = to_feeds(session, inputs, keep_alive);
  const Model model = load_model(source);
  Comparison comparison;
  {
    const nb::gil_scoped_release unlocked;
    comparison = compare_runs(model, feeds, reference, candidate, tolerance);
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

void bind_session(nb::module_& module) {
  nb::class_<SessionConfig>(module, "SessionConfig")
      .def(nb::new_(&make_config))
      .def("has_bf16", [](const SessionConfig& self) {
        return std::ranges::any_of(self.providers, [](const auto& provider) {
          return provider->features().bf16_products;
        });
      });
  nb::class_<Profile>(module, "Profile").def(nb::init()).def("events", events_of);
  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, nb::handle source, const SessionConfig& config) {
             Model model = load_model(source);
             const nb::gil_scoped_release unlocked;
             new (self) Session(std::move(model), config);
           })
      .def("run", run, nb::arg().none(), nb::arg(), nb::arg().none())
      .def("inputs", [](const Session& self) { return describe(self.inputs()); })
      .def("outputs", [](const Session& self) { return describe(self.outputs()); })
      .def("metadata", [](const Session& self) { return describe(self.metadata()); })
      .def("providers", provider_names)
      .def("threads", [](const Session& self) { return self.environment().threads(); });
  module.def("compare", compare);
  module.def("save_optimized", save_optimized);
}

}  // namespace onward::python
