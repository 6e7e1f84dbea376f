#include "training/parallel/stage_files.h"

#include "training/parallel/stages.h"

namespace onward::training {
namespace {

/// Values keep the names that the file gave them, where those tell them apart.
Strings names_of(const Values& values, int stage) {
  Strings names;
  for (const Value* value : values) {
    const bool is_taken = value->name.empty() || std::ranges::count(names, value->name) > 0;
    names.push_back(is_taken ? text("to_stage_{}_{}", stage, names.size()) : value->name);
  }
  return names;
}

Port port_of(const std::string& name, const Value& value) {
  Port port = {name, value.facts.type};
  if (!value.facts.shape) return port;
  port.shape.emplace();
  for (const Dim& size : value.shape())
    port.shape->push_back(size.is_constant() ? DeclaredDim(size.value()) : DeclaredDim());
  return port;
}

}  // namespace

void save_stages(const Recipe& recipe, const std::vector<Strings>& cuts, const Tensors& weights,
                 const std::filesystem::path& folder) {
  std::error_code ignored;  // Writing there says what is wrong.
  std::filesystem::create_directories(folder, ignored);
  const Stages stages(recipe, Mode::kPrediction, cuts);
  std::vector<Port> crossing;
  for (int i = 0; i < stages.count(); ++i) {
    StepGraph step = stages.stage(i);
    Model& model = step.model;
    std::ranges::copy(crossing, model.inputs.begin());
    for (const auto& [name, value] : step.variables)
      step.graph().make_constant(value, weights.at(name));
    std::erase_if(model.inputs,
                  [&](const Port& port) { return step.variables.contains(port.name); });
    const Values& sent = stages.crossing(i + 1);
    crossing.clear();
    for (const std::string& name : names_of(sent, i + 1))
      crossing.push_back(port_of(name, *sent[crossing.size()]));
    model.outputs = i + 1 < stages.count() ? crossing : stages.whole().model.outputs;
    SessionConfig as_it_is = recipe.config;
    as_it_is.level = OptimizationLevel::kNone;
    optimize_model(model, as_it_is);
    onnx::save_model(model, folder / text("stage_{}.onnx", i));
  }
}

}  // namespace onward::training
