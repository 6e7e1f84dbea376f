#include "quantization/draft.h"

#include "passes/needed_nodes.h"
#include "passes/passes.h"
#include "passes/stored_weights.h"

namespace onward::quantization {
namespace {

std::string given_name(size_t i) { return text("onward/given/{}", i); }

/// Returns what can be relied on about a value that becomes an input.
Facts facts_of_given(const Value& value, const Tensor& sample) {
  Dims shape;
  for (int64_t axis = 0; axis < sample.rank(); ++axis) {
    const bool is_fixed = value.rank() >= 0 && value.dim(axis).is_constant();
    shape.push_back(is_fixed ? value.dim(axis) : Dim::unknown());
  }
  return {value.facts.type, std::move(shape)};
}

}  // namespace

Runner::Runner(Model model, const Job& job) : job_(&job), session_(std::move(model), job.session) {}

std::vector<Tensor> Runner::operator()(const Example& example,
                                       std::span<const Tensor> given) const {
  std::vector<Feed> feeds;
  for (const auto& [name, value] : example.feeds) {
    if (session_.has_input(name)) feeds.push_back({name, value});
  }
  for (size_t i = 0; i < given.size(); ++i)
    feeds.push_back({session_.inputs()[session_.input_index(given_name(i))].name, given[i]});
  // A model that draws random numbers must draw the same ones in each of its forms.
  const RunOptions options = {.poll = job_->poll, .random = RandomStream{0, 0}};
  const std::vector<Datum> outputs =
      with_context([&] { return session_.run(feeds, options); },
                   [&] { return text("cannot run the model on {}", example.name); });
  std::vector<Tensor> tensors(outputs.size());
  std::ranges::transform(outputs, tensors.begin(), [](const Datum& x) { return x.tensor(); });
  return tensors;
}

Draft::Draft(const Model& model)
    : model_{std::make_unique<Graph>(model.graph->ops()), {}, model.outputs, model.metadata} {
  copy_nodes(model, [](const Node&) { return true; });
  for (const Value* output : model.graph->outputs()) graph().add_output(copy_of(output));
}

Draft::Draft(const Model& model, const Values& wanted, const Values& given,
             std::span<const Tensor> samples)
    : model_{std::make_unique<Graph>(model.graph->ops()), {}, {}, model.metadata} {
  for (size_t i = 0; i < given.size(); ++i)
    values_[given[i]] = add_given(facts_of_given(*given[i], samples[i]));
  const NodeSet needed =
      nodes_needed(wanted, {}, [&](const Value& value) { return values_.contains(&value); });
  copy_nodes(model, [&](const Node& node) { return needed.contains(&node); });
  for (const Value* output : wanted) graph().add_output(copy_of(output));
}

void Draft::copy_nodes(const Model& model, FunctionRef<bool(const Node&)> is_needed) {
  graphs_[model.graph.get()] = model_.graph.get();
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Value* input = model.graph->inputs()[i];
    model_.inputs.push_back(model.inputs[i]);
    values_.emplace(input, graph().add_input(input->name, input->facts));
  }
  Builder b(graph());
  for (const Node& node : model.graph->nodes()) {
    if (!is_needed(node)) continue;
    Values inputs;
    for (const Value* input : node.inputs()) inputs.push_back(copy_of(input));
    pair_up(node, b.copy(node, inputs));
  }
}

Value* Draft::copy_of(const Value* value) {
  const auto [entry, is_new] = values_.try_emplace(value);
  if (is_new) entry->second = graph().add_constant(*value->constant(), value->name);
  return entry->second;
}

void Draft::pair_up(const Node& original, Node& copy) {
  nodes_[&original] = &copy;
  for (size_t i = 0; i < original.outputs().size(); ++i) {
    copy.output(i)->name = original.output(i)->name;
    values_.emplace(original.output(i), copy.output(i));
  }
  for (size_t i = 0; i < original.subgraphs.size(); ++i) {
    const Graph& body = *original.subgraphs[i].graph;
    Graph& own = *(graphs_[&body] = copy.subgraphs[i].graph.get());
    auto node = own.nodes().begin();
    for (const Node& each : body.nodes()) pair_up(each, *node++);
  }
}

Value* Draft::add_given(Facts facts) {
  const Port& port = model_.inputs.emplace_back(Port{given_name(given_count_++), facts.type});
  return graph().add_input(port.name, std::move(facts));
}

Model Draft::finish() && {
  Values outputs = graph().outputs();
  outputs.resize(model_.outputs.size());
  graph().set_outputs(outputs);
  graph().for_each_graph([](Graph& each) { each.erase_dead_nodes(); });
  prune_captures(graph());
  return std::move(model_);
}

Runner Draft::compile(const Job& job) && {
  model_.outputs.clear();
  for (const Value* output : graph().outputs())
    model_.outputs.push_back({std::to_string(model_.outputs.size()), output->facts.type});
  if (job.is_language_model()) keep_weights_as_stored(graph());
  return {std::move(*this).finish(), job};
}

void interpose(Builder& b, Value* value, FunctionRef<Value*(Expr)> wrap) {
  // The stand-in holds the readers while the new nodes, which read the value too, are made.
  Value* stand_in = b.integer(0);
  b.graph().replace_uses(value, stand_in);
  b.graph().replace_uses(stand_in, wrap(b(value)));
}

}  // namespace onward::quantization
