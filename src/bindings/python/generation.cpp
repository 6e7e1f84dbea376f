// Engines, and the requests and generators that they serve.

#include <nanobind/stl/shared_ptr.h>

#include "base/system/path.h"
#include "bindings/python/bindings.h"
#include "generation/generator.h"
#include "generation/model/conversion.h"
#include "generation/request.h"

namespace onward::python {
namespace {

namespace fs = std::filesystem;
using generation::Engine;
using generation::Generator;
using generation::Request;
using generation::Scheduler;
using generation::SearchOptions;
using generation::StopMatcher;

/// `report` is called with the bytes of weights as they are packed, unless it is None.
SessionConfig reporting(SessionConfig session, const nb::object& report) {
  session.report_packed = [call = report.is_none() ? nullptr : shared(report),
                           poll = signal_poll()](size_t bytes) {
    if (poll) poll();
    if (call == nullptr) return;
    const Locked locked;
    (*call)(bytes);
  };
  return session;
}

/// Each entry of `contents` stands in for the file of that name.
std::shared_ptr<Engine> open_engine(const generation::Config& config, const Config& options,
                                    const std::map<std::string, nb::bytes>& contents,
                                    const nb::object& report) {
  std::map<fs::path, onnx::Source> sources;
  for (const auto& [name, bytes] : contents)
    sources[config.folder / utf8_path(name)] = to_source(bytes);
  const SessionConfig session = reporting(options.session_config(), report);
  const Unlocked unlocked;
  const auto load = [&](const fs::path& path) {
    return options.load_model(sources.contains(path) ? sources.at(path) : path);
  };
  return std::make_shared<Engine>(generation::LanguageModel(config, load, session));
}

void convert_model(const generation::Config& config, const Config& options, const fs::path& folder,
                   const nb::object& report) {
  const SessionConfig session = reporting(options.session_config(), report);
  const Unlocked unlocked;
  generation::convert_to_export(config, session, [&](const Model& model, const std::string& name) {
    onnx::save_model(model, folder / utf8_path(name), {.external_data = true});
  });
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
      .def_prop_ro("has_safetensors", [](const Own& self) { return self.family != nullptr; })
      .def_prop_ro("decoder_file", [](const Own& self) { return self.files.decoder; })
      .def_prop_ro("input_names",
                   [](const Own& self) {
                     return Strings{self.names.tokens, self.names.mask, self.names.positions};
                   })
      .def_ro("key_heads", &Own::key_heads)
      .def_ro("head_size", &Own::head_size)
      .def("export_config", generation::export_config)
      .def_prop_ro("transcribes", &Own::transcribes)
      .def_prop_ro("has_encoder", [](const Own& self) { return !self.files.encoder.empty(); });
  module.def("choose_model_files", [](const Strings& names, const std::string& variant) {
    const auto [decoder, encoder, first_decoder, embedding] =
        generation::choose_files(names, variant);
    return Strings{decoder, encoder, first_decoder, embedding};
  });
  module.def("check_family", [](const fs::path& config) {
    generation::Family::of(generation::read_json_object(config));
  });
  module.def("weight_file_names", generation::weight_file_names);
  module.def("convert_model", convert_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

/// Python's classes are not const.
struct Rules {
  std::shared_ptr<const generation::SearchRules> shared;
};

/// Holds what the encoder has made of a recording.
struct Memories {
  std::shared_ptr<const generation::ModelInputs> shared;
};

Memories encode_features(const Engine& engine, nb::handle array) {
  std::vector<nb::object> keep_alive;
  const Tensor features = to_host_tensor(array, DType::kFloat32, keep_alive);
  return stoppable([&](const RunOptions& options) {
    return Memories{
        std::make_shared<generation::ModelInputs>(engine.model().encode(features, options))};
  });
}

Rules make_rules(const Engine& engine, const SearchOptions& options, const nb::object& matcher,
                 const nb::object& guide) {
  StopMatcher own_matcher;
  generation::Guide own_guide;
  if (!matcher.is_none()) {
    own_matcher = [call = shared(matcher)](const Ints& tokens) {
      const Locked locked;
      return nb::cast<bool>((*call)(tokens));
    };
  }
  if (!guide.is_none()) {
    own_guide = [call = shared(guide)](int64_t row, const Ints& generated) {
      const Locked locked;
      const auto mask = nb::cast<nb::bytes>((*call)(row, generated));
      return std::string(mask.c_str(), mask.size());
    };
  }
  return {engine.make_rules(options, std::move(own_matcher), std::move(own_guide))};
}

std::map<std::string, int64_t> engine_statistics(Engine& engine) {
  const generation::EngineStatistics all = engine.statistics();
  return {{"running", all.running},
          {"waiting", all.waiting},
          {"used_bytes", all.cache.used},
          {"allocated_bytes", all.cache.allocated},
          {"limit_bytes", all.cache.limit},
          {"steps", all.steps},
          {"computed_tokens", all.computed_tokens},
          {"preemptions", all.preemptions}};
}

void bind_engine(nb::module_& module) {
  const nb::class_<Rules> rules(module, "SearchRules");
  const nb::class_<Memories> memories(module, "Memories");
  nb::class_<Engine>(module, "Engine")
      .def_static("open", open_engine, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("encode", encode_features)
      .def("encoder_inputs",
           [](const Engine& self) {
             const Session* encoder = self.model().encoder();
             return encoder != nullptr ? describe(encoder->inputs()) : nb::list();
           })
      .def_prop_ro("vocabulary_size",
                   [](const Engine& self) { return self.model().vocabulary_size(); })
      .def("providers",
           [](const Engine& self) { return frontend::provider_names(self.model().step()); })
      .def_prop_ro("is_paged", [](const Engine& self) { return self.model().layout().is_paged; })
      .def_prop_ro("context_length", &Engine::context_length)
      .def_prop_ro("most_running", [](const Engine&) { return Scheduler::kMostRunning; })
      .def_prop_ro("step_tokens", [](const Engine&) { return Scheduler::kStepTokens; })
      .def("rules", make_rules, nb::arg(), nb::arg("matcher") = nb::none(),
           nb::arg("guide") = nb::none())
      .def("run_for",
           [](Engine& self, double seconds) {
             return stoppable([&](const RunOptions& options) {
               return self.run_for(std::chrono::duration<double>(seconds), options);
             });
           })
      .def("statistics", engine_statistics);
}

nb::list take_choices(Request& request) {
  constexpr std::array<const char*, 4> kReasons = {"", "eos", "length", "stop"};
  nb::list choices;
  for (const generation::Choice& choice : request.take()) {
    nb::list likeliest;
    for (const auto& [score, token] : choice.likeliest)
      likeliest.append(nb::make_tuple(token, score));
    choices.append(nb::make_tuple(choice.row, choice.token,
                                  kReasons[static_cast<size_t>(choice.finish)], choice.logprob,
                                  likeliest));
  }
  return choices;
}

void bind_request(nb::module_& module) {
  nb::class_<Request>(module, "Request")
      .def(
          "__init__",
          [](Request* self, std::shared_ptr<Engine> engine, Ints prompt, const Rules& rules,
             const Memories* memories) {
            new (self) Request(std::move(engine), std::move(prompt), rules.shared,
                               memories != nullptr ? memories->shared : nullptr);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("memories") = nb::none())
      .def("wait",
           [](Request& self) { stoppable([&](const RunOptions& options) { self.wait(options); }); })
      .def("take", take_choices)
      .def("stop", &Request::stop)
      .def("cancel", &Request::cancel)
      .def("statistics", [](const Request& self) {
        const auto [cached, drafted, accepted] = self.statistics();
        return nb::make_tuple(cached, drafted, accepted);
      });
}

}  // namespace

void bind_generation(nb::module_& module) {
  bind_configs(module);
  bind_engine(module);
  bind_request(module);
  nb::class_<Generator>(module, "Generator")
      .def("__init__",
           [](Generator* self, std::shared_ptr<Engine> engine, const Rules& rules) {
             new (self) Generator(std::move(engine), rules.shared);
           })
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
      .def("sequences", &Generator::sequences)
      .def("computed_tokens", &Generator::computed_tokens)
      .def("cache_bytes", &Generator::cache_bytes);
}

}  // namespace onward::python
