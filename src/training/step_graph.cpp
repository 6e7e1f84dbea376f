#include "training/step_graph.h"

#include "graph/ports.h"
#include "ops/decomposition.h"

namespace onward::training {
namespace {

constexpr std::array kControls = {&Controls::loss_scale, &Controls::gradient_factor,
                                  &Controls::starts_step, &Controls::ends_step,
                                  &Controls::row_share};

Expr control_at(StepGraph& step, int64_t index) {
  Value* all = input_named(step.model, kControlFeed);
  if (all == nullptr) {
    const Port& port = step.model.inputs.emplace_back(
        Port{std::string(kControlFeed), {DType::kFloat64}, std::vector<DeclaredDim>(1)});
    all = step.graph().add_input(port.name, port.facts());
  }
  return ops::gather(step.b(all), step.b.integer(index));
}

}  // namespace

Feed Controls::feed() const {
  std::vector<double> numbers(kControls.size());
  std::ranges::transform(kControls, numbers.begin(), [&](auto which) { return this->*which; });
  numbers.insert(numbers.end(), totals.begin(), totals.end());
  return {kControlFeed, Tensor::of(numbers)};
}

Expr StepGraph::add_feed(const std::string& name, DType dtype, const Shape& shape) {
  const Port& port = model.inputs.emplace_back(
      Port{name, {dtype}, std::vector<DeclaredDim>(shape.begin(), shape.end())});
  return b(graph().add_input(name, port.facts()));
}

Expr StepGraph::add_variable(const std::string& name, DType dtype, const Shape& shape) {
  return b(variables[name] = add_feed(name, dtype, shape));
}

Expr StepGraph::control(double Controls::*which) {
  return control_at(*this, std::ranges::find(kControls, which) - kControls.begin());
}

Expr StepGraph::total(size_t index) {
  return control_at(*this, static_cast<int64_t>(kControls.size() + index));
}

void StepGraph::transform(FunctionRef<void(Graph&)> pass) {
  const size_t own = graph().outputs().size();
  for (const auto& update : updates) graph().add_output(update.second);
  pass(graph());
  Values outputs = graph().outputs();
  for (size_t i = 0; i < updates.size(); ++i) updates[i].second = outputs[own + i];
  outputs.resize(own);
  graph().set_outputs(outputs);
}

std::unique_ptr<Session> StepGraph::compile(SessionConfig config) && {
  Graph& graph = *model.graph;
  std::map<std::string, std::string> update_names;
  model.outputs.clear();
  const auto add_port = [&](const Value& value) {
    return model.outputs
        .emplace_back(Port{text("{}{}", kOwnPrefix, model.outputs.size()), value.facts.type})
        .name;
  };
  for (const Value* output : graph.outputs()) add_port(*output);
  for (const auto& [variable, value] : updates) {
    graph.add_output(value);
    update_names[variable] = add_port(*value);
  }
  graph.erase_dead_nodes();
  remove_unused_inputs(model);
  for (const Port& port : model.inputs) {
    if (variables.contains(port.name))
      config.variables.push_back({port.name, update_names[port.name]});
  }
  return std::make_unique<Session>(std::move(model), std::move(config));
}

std::vector<Datum> run_step(const Session& session, std::span<const Feed> batch,
                            std::vector<Feed> more, const RunOptions& options, State& state) {
  more.insert(more.end(), batch.begin(), batch.end());
  std::erase_if(more, [&](const Feed& feed) { return !session.has_input(feed.name); });
  return session.run(more, options, &state);
}

}  // namespace onward::training
