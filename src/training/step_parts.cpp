#include "training/step_parts.h"

#include "base/system/os.h"
#include "runtime/evaluation.h"
#include "training/gradients/differentiate.h"
#include "training/losses.h"

namespace onward::training {

StepGraph import_step(const Recipe& recipe, bool as_exported) {
  StepGraph step(recipe.model.import(as_exported));
  for (Value* weight : std::span(step.graph().inputs()).last(recipe.model.weights().size()))
    step.variables[weight->name] = weight;
  return step;
}

std::vector<Port> add_loss(StepGraph& step, const Recipe& recipe) {
  const Settings& settings = recipe.settings;
  Model& model = step.model;
  Values outputs = {
      add_loss(step.b, model, settings.loss, settings.head ? "" : settings.output, recipe.loss)};
  for (const std::string& name : settings.extra_outputs)
    outputs.push_back(step.graph().outputs()[choose_output(model.outputs, name)]);
  step.graph().set_outputs(outputs);
  std::vector<Port> inputs = model.inputs;
  std::erase_if(inputs, [&](const Port& port) { return step.variables.contains(port.name); });
  return inputs;
}

void optimize(StepGraph& step, const Recipe& recipe) {
  run_portable_passes(step.graph(), recipe.config);
  step.is_optimized = true;
}

Strings start_training(StepGraph& step, const Recipe& recipe) {
  std::set<std::string> statistics;
  for (const Weight& weight : recipe.model.weights()) {
    if (weight.role == Weight::Role::kStatistic) statistics.insert(weight.name);
  }
  const Evaluator evaluate = make_evaluator(step.graph(), recipe.config);
  Strings observed =
      switch_to_training(step.graph(), statistics, recipe.model.is_from_pytorch(), evaluate);
  optimize(step, recipe);
  return observed;
}

Value* loss_seed(StepGraph& step) {
  return step.control(&Controls::loss_scale).cast(step.graph().outputs()[0]->dtype());
}

BackwardPass add_backward(StepGraph& step, const Settings& settings, const Values& ys,
                          const Values& dys, const Values& xs) {
  Graph& graph = step.graph();
  const Gradients rules = gradient_rules(settings.gradients);
  chunk_cross_entropy(graph, xs, rules);
  const auto own = std::ssize(graph.outputs());
  // Any new node would do as the border. As an output, it stays.
  graph.add_output(step.control(&Controls::loss_scale));
  BackwardPass pass = {differentiate(graph, ys, dys, xs, rules),
                       graph.outputs().back()->producer()};
  if (settings.recomputes || settings.lora) {
    // What the rules made in vain must not count as reading activations.
    for (Value* gradient : pass.gradients) {
      if (gradient != nullptr) graph.add_output(gradient);
    }
    graph.erase_dead_nodes();
    Values weights;
    for (const auto& [name, value] : step.variables) weights.push_back(value);
    // Beside an adapter's weights, activations are nearly all the memory that a step takes.
    (settings.recomputes ? recompute_activations : recompute_cheap_activations)(graph, *pass.border,
                                                                                weights);
  }
  graph.set_outputs({graph.outputs().begin(), graph.outputs().begin() + own});
  return pass;
}

Parameters add_gradients(StepGraph& step, const Recipe& recipe) {
  std::vector<Weight> trained = recipe.model.weights();
  std::erase_if(trained, [](const Weight& each) { return each.role != Weight::Role::kTrained; });
  Values xs;
  for (const Weight& weight : trained) xs.push_back(step.variables.at(weight.name));
  const Values gradients =
      add_backward(step, recipe.settings, {step.graph().outputs()[0]}, {loss_seed(step)}, xs)
          .gradients;
  Parameters parameters;
  for (size_t i = 0; i < trained.size(); ++i) {
    if (gradients[i] == nullptr) continue;
    parameters.weights.push_back(trained[i]);
    parameters.gradients.push_back(gradients[i]);
  }
  require(!parameters.weights.empty(),
          "the loss depends on none of the {} weights that train; check 'trainable' and "
          "'frozen', and that the weights are float initializers",
          trained.size());
  return parameters;
}

std::unique_ptr<Session> compile(StepGraph step, SessionConfig config, DType precision) {
  chunk_cross_entropy(step.graph(), {}, {});
  const bool stores_narrow = preferred_provider(config.providers).features().prefers(precision);
  config.precision =
      precision == DType::kBFloat16 && !stores_narrow ? Precision::kBFloat16 : Precision::kFloat32;
  if (precision != DType::kFloat32 &&
      (config.precision == Precision::kFloat32 || !has_precision(config))) {
    step.transform([&](Graph& graph) {
      if (!step.is_optimized) run_portable_passes(graph, config);
      (stores_narrow ? store_narrow : round_operands)(graph, precision);
    });
  }
  std::unique_ptr<Session> session = std::move(step).compile(std::move(config));
  os::trim_heap();
  return session;
}

}  // namespace onward::training
