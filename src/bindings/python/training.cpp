// Trainers, and models with gradients.

#include "frontend/training.h"
#include "bindings/python/bindings.h"
#include "training/gradient_model.h"
#include "training/gradients/differentiate.h"
#include "training/parallel/mpi_library.h"
#include "training/survey.h"

namespace onward::python {
namespace {

namespace fs = std::filesystem;
using training::Job;
using training::Trainer;

void open_trainer(Trainer* self, nb::handle source, const Config& config, std::string_view json,
                  nb::handle loss) {
  training::Settings settings = training::parse_settings(json);
  if (!loss.is_none()) {
    const onnx::Source graph = to_source(loss);
    if (const auto* path = std::get_if<fs::path>(&graph)) settings.loss.path = *path;
    if (const auto* bytes = std::get_if<onnx::Bytes>(&graph)) settings.loss.bytes = bytes->contents;
  }
  const onnx::Source model = to_source(source);
  const Unlocked unlocked;
  const SessionConfig session = frontend::trainer_config(config, settings);
  new (self) Trainer(frontend::model_to_train(model, settings, session), config.load_options(),
                     session, settings);
}

template <class Work>
auto without_lock(const Work& work) {
  const Unlocked unlocked;
  return work();
}

/// Calls `work(feeds, options)` without Python's lock.
template <class Work>
auto on_batch(const Trainer& trainer, const nb::dict& batch, const Work& work) {
  std::vector<nb::object> keep_alive;
  const std::vector<Feed> feeds = to_feeds(
      batch, [&](std::string_view name) -> const Port& { return trainer.input(name); }, keep_alive);
  const Unlocked unlocked;
  return work(feeds, RunOptions{.poll = signal_poll()});
}

nb::dict tensors_to_dict(const Tensors& tensors) {
  nb::dict dict;
  for (const auto& [name, tensor] : tensors) dict[to_text(name)] = to_python(tensor);
  return dict;
}

nb::object train_step(Trainer& self, const nb::dict& batch, std::optional<double> loss_scale,
                      Profile* profile) {
  return to_python(on_batch(self, batch, [&](const auto& feeds, RunOptions options) {
    options.profile = profile;
    return self.train_step(feeds, std::move(options), loss_scale);
  }));
}

nb::dict copies_of(const Trainer& self, const std::vector<training::Weight>& weights) {
  Strings names;
  for (const training::Weight& weight : weights) names.push_back(weight.name);
  const Tensors copies = without_lock([&] { return self.copy_weights(names); });
  nb::dict dict;
  for (const std::string& name : names) dict[to_text(name)] = to_python(copies.at(name));
  return dict;
}

void load_state(Trainer& self, const std::map<std::string, nb::object>& arrays, bool strict) {
  std::vector<nb::object> keep_alive;
  Tensors tensors;
  for (const auto& item : arrays) {
    tensors[item.first] =
        with_context([&] { return to_host_tensor(item.second, DType::kFloat32, keep_alive); },
                     [&] { return text("the tensor '{}'", item.first); });
  }
  const Unlocked unlocked;
  self.load_state(tensors, strict);
}

Strings exchange(Job& job, std::string call, double timeout, const std::string& own) {
  const Job::Call turn(job, std::move(call), timeout, {.poll = signal_poll()});
  return job.exchange(own);
}

nb::object gradient_model(nb::handle source, const Config& config, const std::string& of,
                          const Strings& wrt, const std::optional<fs::path>& target) {
  const onnx::Source original = to_source(source);
  std::string bytes;
  {
    const Unlocked unlocked;
    Model model = config.load_model(original);
    training::add_gradient_outputs(model, of, wrt, config.session_config());
    if (target) {
      onnx::save_model(model, *target);
    } else {
      bytes = onnx::serialize_model(onnx::export_model(model));
    }
  }
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

void bind_training(nb::module_& module) {
  const nb::call_guard<Unlocked> unlocked;
  nb::class_<Trainer>(module, "Trainer")
      .def("__init__", open_trainer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("inputs", [](const Trainer& self) { return describe(self.inputs()); })
      .def("outputs", [](const Trainer& self) { return describe(self.outputs()); })
      .def("figures", &Trainer::figures, unlocked)
      .def("usage", &Trainer::usage, unlocked)
      .def("cuts", &Trainer::cuts)
      .def("seed", &Trainer::seed, unlocked)
      .def("train_step", train_step, nb::arg(), nb::arg().none(), nb::arg("profile") = nb::none())
      .def("eval_step",
           [](Trainer& self, const nb::dict& batch) {
             return to_python(on_batch(
                 self, batch, [&](const auto&... given) { return self.eval_step(given...); }));
           })
      .def("predict",
           [](Trainer& self, const nb::dict& batch) {
             return to_python(on_batch(
                 self, batch, [&](const auto&... given) { return self.predict(given...); }));
           })
      .def("gradients",
           [](Trainer& self, const nb::dict& batch) {
             return tensors_to_dict(on_batch(
                 self, batch, [&](const auto&... given) { return self.gradients(given...); }));
           })
      .def("parameters", [](const Trainer& self) { return copies_of(self, self.parameters()); })
      .def("weights", [](const Trainer& self) { return copies_of(self, self.weights()); })
      .def("state",
           [](const Trainer& self) {
             return tensors_to_dict(without_lock([&] { return self.state(); }));
           })
      .def("load_state", load_state)
      .def("save_checkpoint", &Trainer::save_checkpoint, nb::arg(), nb::arg("run") = "", unlocked)
      .def("load_checkpoint", &Trainer::load_checkpoint, unlocked)
      .def("export", &Trainer::export_model, nb::arg(),
           nb::arg("metadata") = std::map<std::string, std::string>(), unlocked)
      .def("save_adapter", &Trainer::save_adapter, unlocked)
      .def("parameter_count",
           [](const Trainer& self) {
             int64_t count = 0;
             for (const training::Weight& weight : self.parameters())
               count += product(weight.shape);
             return count;
           })
      .def("export_stages", &Trainer::export_stages, unlocked);
  nb::class_<Job>(module, "Job")
      .def_static(
          "join", [](double timeout) { return Job::join(timeout).get(); }, unlocked,
          nb::rv_policy::reference)
      .def("rank", &Job::rank)
      .def("size", &Job::size)
      .def("note_failure", &Job::note_failure, unlocked)
      .def("exchange", exchange, unlocked);
  module.def("launched_ranks", training::launched_ranks);
  module.def("check_training_settings",
             [](std::string_view json) { training::parse_settings(json); });
  module.def("gradient_operators", [] {
    Strings names;
    for (const auto& entry : training::gradient_rules()) names.push_back(entry.first);
    return names;
  });
  module.def("read_checkpoint", [](const fs::path& path) {
    Tensors tensors = with_context([&] { return training::read_checkpoint(path); },
                                   [&] { return training::cannot_load(path); });
    for (auto& [name, tensor] : tensors) tensor = tensor.owned();
    return tensors_to_dict(tensors);
  });
  module.def("read_checkpoint_header", [](const fs::path& path) {
    const auto header = with_context([&] { return training::read_checkpoint_header(path); },
                                     [&] { return training::cannot_load(path); });
    return nb::make_tuple(header.version, header.run);
  });
  module.def("survey_model",
             [](const fs::path& path, const Config& config, std::string_view output) {
               const training::Survey found = training::survey(path, config.load_options(), output);
               return nb::make_tuple(found.is_pretrained, found.classes);
             });
  module.def("gradient_model", gradient_model, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
}

}  // namespace onward::python
