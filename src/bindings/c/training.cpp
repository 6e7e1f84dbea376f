#include <onward/training.h>

#include "bindings/c/api.h"
#include "frontend/training.h"

using namespace onward;
using c::given;
using c::given_path;
using c::given_text;
using c::guarded;

struct OnwardTrainer : training::Trainer {
  using Trainer::Trainer;
};

namespace {

OnwardStatus open_trainer(FunctionRef<onnx::Source()> source, const char* settings,
                          const OnwardOptions* options, OnwardTrainer** trainer) {
  return guarded([&] {
    OnwardTrainer*& target = given(trainer, "trainer");
    const frontend::Options chosen = c::given_options(options);
    const training::Settings parsed = training::parse_settings(given_text(settings, "settings"));
    const SessionConfig session = frontend::trainer_config(chosen, parsed);
    target = new OnwardTrainer(frontend::model_to_train(source(), parsed, session),
                               chosen.load_options(), session, parsed);
  });
}

OnwardStatus step(FunctionRef<std::vector<Datum>()> work, double* loss, OnwardValue** outputs) {
  return guarded([&] {
    double& target = given(loss, "loss");
    const std::vector<Datum> results = work();
    if (outputs != nullptr) c::hand_over(std::span(results).subspan(1), outputs);
    target = results[0].tensor().to_double();
  });
}

}  // namespace

OnwardStatus onward_trainer_from_file(const char* path, const char* settings,
                                      const OnwardOptions* options, OnwardTrainer** trainer) {
  return open_trainer([&] { return onnx::Source(given_path(path)); }, settings, options, trainer);
}

OnwardStatus onward_trainer_from_bytes(const void* data, size_t bytes, const char* settings,
                                       const OnwardOptions* options, OnwardTrainer** trainer) {
  return open_trainer([&] { return onnx::Source(c::given_bytes(data, bytes)); }, settings, options,
                      trainer);
}

void onward_trainer_destroy(OnwardTrainer* trainer) { delete trainer; }

void onward_set_seed(uint64_t seed) { set_seed(seed); }

const OnwardPort* onward_trainer_input(const OnwardTrainer* trainer, size_t index) {
  return trainer != nullptr ? c::port_at(trainer->inputs(), index) : nullptr;
}

OnwardStatus onward_trainer_train_step(OnwardTrainer* trainer, const OnwardRunOptions* options,
                                       const char* const* names, const OnwardValue* const* values,
                                       size_t count, double loss_scale, double* loss,
                                       OnwardValue** outputs) {
  const auto work = [&] {
    return given(trainer, "trainer")
        .train_step(c::given_feeds(names, values, count), c::given_options(options),
                    loss_scale != 0 ? std::optional(loss_scale) : std::nullopt);
  };
  return step(work, loss, outputs);
}

OnwardStatus onward_trainer_eval_step(OnwardTrainer* trainer, const OnwardRunOptions* options,
                                      const char* const* names, const OnwardValue* const* values,
                                      size_t count, double* loss, OnwardValue** outputs) {
  const auto work = [&] {
    return given(trainer, "trainer")
        .eval_step(c::given_feeds(names, values, count), c::given_options(options));
  };
  return step(work, loss, outputs);
}

size_t onward_trainer_extra_output_count(const OnwardTrainer* trainer) {
  return trainer != nullptr ? trainer->settings().extra_outputs.size() : 0;
}

OnwardStatus onward_trainer_figure(const OnwardTrainer* trainer, const char* name, double* figure) {
  return guarded([&] {
    training::Figures figures = given(trainer, "trainer").figures();
    figures.merge(trainer->usage());
    figures["rank"] = trainer->job().rank();
    figures["world_size"] = trainer->job().size();
    const auto found = figures.find(given_text(name, "name"));
    Strings names;
    for (const auto& each : figures) names.push_back(each.first);
    require(found != figures.end(), "there is no figure '{}'; expected one of {}", name,
            join(names));
    given(figure, "figure") = found->second;
  });
}

const char* onward_trainer_parameter_name(const OnwardTrainer* trainer, size_t index) {
  return trainer != nullptr && index < trainer->parameters().size()
             ? trainer->parameters()[index].name.c_str()
             : nullptr;
}

OnwardStatus onward_trainer_get_weight(const OnwardTrainer* trainer, const char* name,
                                       OnwardValue** tensor) {
  return guarded([&] {
    OnwardValue*& target = given(tensor, "tensor");
    const std::string wanted = given_text(name, "name");
    target = new OnwardValue{given(trainer, "trainer").copy_weights({wanted}).at(wanted)};
  });
}

OnwardStatus onward_trainer_set_weight(OnwardTrainer* trainer, const char* name,
                                       const OnwardValue* tensor) {
  return guarded([&] {
    given(trainer, "trainer")
        .load_state({{given_text(name, "name"), given(tensor, "tensor").datum.tensor()}}, false);
  });
}

OnwardStatus onward_trainer_save_checkpoint(const OnwardTrainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer").save_checkpoint(given_path(path)); });
}

OnwardStatus onward_trainer_load_checkpoint(OnwardTrainer* trainer, const char* path, int strict) {
  return guarded([&] { given(trainer, "trainer").load_checkpoint(given_path(path), strict != 0); });
}

OnwardStatus onward_trainer_export(const OnwardTrainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer").export_model(given_path(path)); });
}

OnwardStatus onward_trainer_save_adapter(const OnwardTrainer* trainer, const char* folder) {
  return guarded([&] { given(trainer, "trainer").save_adapter(given_path(folder)); });
}
