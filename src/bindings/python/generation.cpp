// Language models and generators.

#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>

#include "base/system/path.h"
#include "bindings/python/bindings.h"
#include "generation/generator.h"

namespace onward::python {
namespace {

namespace fs = std::filesystem;
using generation::Generator;
using generation::LanguageModel;
using generation::SearchOptions;
using generation::StopMatcher;

/// Each entry of `contents` stands in for the file of that name.
void open_model(LanguageModel* self, const generation::Config& config, const Config& options,
                const std::map<std::string, nb::bytes>& contents) {
  std::map<fs::path, onnx::Source> sources;
  for (const auto& [name, bytes] : contents)
    sources[config.folder / utf8_path(name)] = to_source(bytes);
  const Unlocked unlocked;
  const auto load = [&](const fs::path& path) {
    return options.load_model(sources.contains(path) ? sources.at(path) : path);
  };
  new (self) LanguageModel(config, load, options.session_config());
}

/// Calls `work(options)` without Python's lock.
template <class Work>
auto stoppable(const Work& work, Profile* profile = nullptr) {
  const Unlocked unlocked;
  return work(RunOptions{.profile = profile, .poll = signal_poll()});
}

void bind_configs(nb::module_& module) {
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def("updated",
           [](const SearchOptions& self, std::string_view json) { return self.with(json); })
      .def("to_json", &SearchOptions::to_json);
  using Own = generation::Config;
  nb::class_<Own>(module, "GenerationConfig")
      .def("__init__",
           [](Own* self, const fs::path& path, const Strings& overlays) {
             new (self) Own(generation::read_config(path, overlays));
           })
      .def_ro("folder", &Own::folder)
      .def_ro("type", &Own::type)
      .def_ro("context_length", &Own::context_length)
      .def_ro("bos", &Own::bos)
      .def_ro("eos", &Own::eos)
      .def_ro("pad", &Own::pad)
      .def_ro("search", &Own::search)
      .def_ro("original_search", &Own::original_search)
      .def_ro("limits_length", &Own::limits_length)
      .def_ro("json", &Own::json)
      .def_prop_ro("has_encoder", [](const Own& self) { return !self.files.encoder.empty(); });
  module.def("choose_model_files", [](const Strings& names, const std::string& variant) {
    const auto [decoder, encoder, first_decoder] = generation::choose_files(names, variant);
    return Strings{decoder, encoder, first_decoder};
  });
}

}  // namespace

void bind_generation(nb::module_& module) {
  bind_configs(module);
  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("__init__", open_model)
      .def("providers",
           [](const LanguageModel& self) { return frontend::provider_names(self.step()); })
      .def("takes_unequal_rows", [](const LanguageModel& self) {
        return self.layout().takes_unequal_rows || self.encoder() != nullptr;
      });
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<std::shared_ptr<const LanguageModel>, const SearchOptions&, StopMatcher>(),
           nb::arg(), nb::arg(), nb::arg("matcher") = nb::none())
      .def("restart", &Generator::restart, nb::arg(), nb::arg("matcher") = nb::none())
      .def(
          "append",
          [](Generator& self, const std::vector<Ints>& rows, Profile* profile) {
            stoppable([&](const RunOptions& options) { self.append(rows, options); }, profile);
          },
          nb::arg(), nb::arg("profile") = nb::none())
      .def(
          "step",
          [](Generator& self, Profile* profile) {
            stoppable([&](const RunOptions& options) { self.step(options); }, profile);
          },
          nb::arg("profile") = nb::none())
      .def("logits",
           [](Generator& self, int64_t count) {
             return to_python(
                 stoppable([&](const RunOptions& options) { return self.logits(options, count); }));
           })
      .def("set_logits",
           [](Generator& self, nb::handle array) {
             std::vector<nb::object> keep_alive;
             const Tensor logits = to_host_tensor(array, DType::kFloat32, keep_alive);
             stoppable([&](const RunOptions& options) { self.set_logits(logits, options); });
           })
      .def("set_input",
           [](Generator& self, const std::string& name, nb::handle array) {
             std::vector<nb::object> keep_alive;
             self.set_input(name, to_host_tensor(array, DType::kFloat32, keep_alive));
           })
      .def("rewind", &Generator::rewind)
      .def("is_done", &Generator::is_done)
      .def("length", &Generator::length)
      .def("next_tokens", &Generator::next_tokens)
      .def("ended", &Generator::ended)
      .def("sequences", &Generator::sequences)
      .def("computed_tokens", &Generator::computed_tokens)
      .def("cache_bytes", &Generator::cache_bytes);
}

}  // namespace onward::python
