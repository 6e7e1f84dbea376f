#include "training/gradient_model.h"

#include <unordered_map>

#include "passes/passes.h"
#include "training/assertion.h"
#include "training/gradients/differentiate.h"

namespace onward::training {
namespace {

constexpr const char* kGradient = "ai.onnx.preview.training.Gradient";

Value* find_value(Graph& graph, const std::string& name) {
  const auto is_named = [&](const Value* value) { return value->name == name; };
  if (const auto it = std::ranges::find_if(graph.inputs(), is_named); it != graph.inputs().end())
    return *it;
  for (const Node& node : graph.nodes()) {
    if (const auto it = std::ranges::find_if(node.outputs(), is_named); it != node.outputs().end())
      return *it;
  }
  Value* constant = graph.find_constant(name);
  require(constant != nullptr, "the model has no value '{}'", name);
  return constant;
}

void require_floats(const Value& value, std::string_view name) {
  require(value.facts.type.is_tensor() && is_float(value.dtype()),
          "only tensors of floats have gradients, but '{}' is a {}", name, value.facts.type);
}

/// Returns the gradients of the sum of `y`, with zeros where there is none.
Values gradients_of(Graph& graph, Value* y, const Values& xs) {
  Builder b(graph);
  Values gradients =
      differentiate(graph, {y}, {b(y).like(1).with("Expand", b(y).dims())}, xs, gradient_rules());
  for (size_t i = 0; i < xs.size(); ++i) {
    if (gradients[i] == nullptr) gradients[i] = b(xs[i]).like(0).with("Expand", b(xs[i]).dims());
  }
  return gradients;
}

/// Returns the part of `graph` that leads from the node's 'xs' and 'zs' to its 'y', with those as
/// its inputs and its output.
std::unique_ptr<Graph> function_of(Graph& graph, const Node& node) {
  auto function = std::make_unique<Graph>(graph.ops());
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  for (const char* list : {"xs", "zs"}) {
    for (const std::string& name : node.strings(list)) {
      const Facts& given = node.input(function->inputs().size())->facts;
      copies[find_value(graph, name)] = function->add_input(name, {given.type, given.shape});
    }
  }
  Value* y = find_value(graph, node.string("y"));
  require_floats(*y, y->name);
  std::set<const Node*> needed = {copies.contains(y) ? nullptr : y->producer()};
  for (auto each = graph.nodes().rbegin(); each != graph.nodes().rend(); ++each) {
    if (!needed.contains(&*each)) continue;
    require(&*each != &node, "'{}' depends on its own gradient", y->name);
    for (const Value* input : each->inputs()) {
      if (!copies.contains(input)) needed.insert(input->producer());
    }
  }
  const auto copy_of = [&](const Value* value) {
    if (copies.contains(value)) return copies[value];
    require(value->constant() != nullptr, "'{}' depends on '{}'; add that to 'xs' or 'zs'", y->name,
            value->name);
    return copies[value] = function->add_constant(*value->constant(), value->name);
  };
  for (const Node& each : graph.nodes()) {
    if (!needed.contains(&each)) continue;
    Values inputs;
    for (const Value* input : each.inputs()) inputs.push_back(copy_of(input));
    const Node& copy = Builder(*function).copy(each, inputs);
    for (size_t i = 0; i < each.outputs().size(); ++i)
      copies.try_emplace(each.output(i), copy.output(i));
  }
  function->add_output(copy_of(y));
  return function;
}

void expand(Graph& graph, Node& node) {
  const auto function = function_of(graph, node);
  const Values xs(function->inputs().begin(),
                  function->inputs().begin() + std::ssize(node.outputs()));
  for (const Value* x : xs) require_floats(*x, x->name);
  function->set_outputs(gradients_of(*function, function->outputs()[0], xs));
  function->erase_dead_nodes();
  const Values results = Builder(graph, &node).inline_graph(*function, node.inputs());
  for (size_t i = 0; i < results.size(); ++i) {
    // A later Gradient node may name it.
    Value* named = Builder(graph, &node).op("Identity", {results[i]});
    graph.replace_uses(node.output(i), named);
  }
  graph.discard(node);
}

}  // namespace

std::shared_ptr<const OpRegistry> with_gradient_operator(std::shared_ptr<const OpRegistry> ops) {
  auto extended = std::make_shared<OpRegistry>(std::move(ops));
  extended->add(
      {.name = kGradient,
       .signature = "any... -> *...",
       .attributes = {"xs", "y", "zs"},
       .types = [](Inference& c) {
         const size_t xs = c.node.strings("xs").size();
         require(c.input_count() == xs + c.node.strings("zs").size() && c.output_count() <= xs,
                 "expected an input for each of 'xs' and 'zs', and an output for each of 'xs'");
         for (size_t i = 0; i < c.output_count(); ++i) c.out(i) = {c.in(i).type, c.in(i).shape};
       }});
  define_assertion(*extended);
  return extended;
}

void expand_gradient_nodes(Model& model) {
  if (!model.metadata.operator_counts.contains(kGradient)) return;
  model.graph->for_each_graph([](Graph& graph) {
    for (Node* next = graph.first(); next != nullptr;) {
      Node& node = *std::exchange(next, graph.next(*next));
      if (node.is(kGradient))
        with_context([&] { expand(graph, node); }, [&] { return node.describe(); });
    }
  });
}

void add_gradient_outputs(Model& model, const std::string& of, const Strings& wrt,
                          const SessionConfig& config) {
  Graph& graph = *model.graph;
  const auto own_outputs = std::ssize(model.outputs);
  const auto output = std::ranges::find(model.outputs, of, &Port::name);
  Value* y = output != model.outputs.end() ? graph.outputs()[output - model.outputs.begin()]
                                           : find_value(graph, of);
  require_floats(*y, of);
  require(!wrt.empty(), "expected 'wrt' to name some inputs or initializers");
  Values xs;
  std::vector<std::pair<Value*, Tensor>> constants;
  for (const std::string& name : wrt) {
    Value* x = xs.emplace_back(find_value(graph, name));
    require(x->producer() == nullptr, "expected '{}' to be an input or an initializer", name);
    require_floats(*x, name);
    Port port = {name + "_grad", {x->dtype()}};
    require(std::ranges::count(model.outputs, port.name, &Port::name) +
                    std::ranges::count(model.inputs, port.name, &Port::name) ==
                0,
            "the name '{}' is taken; is '{}' given twice?", port.name, name);
    if (const Tensor* tensor = x->constant()) {
      port.shape.emplace(tensor->shape().begin(), tensor->shape().end());
      constants.emplace_back(x, *tensor);
      graph.make_input(x);
    } else {
      port.shape = std::ranges::find(model.inputs, name, &Port::name)->shape;
    }
    model.outputs.push_back(std::move(port));
  }
  graph.add_output(y);
  infer(graph);
  run_portable_passes(graph, config);
  const Values gradients = gradients_of(graph, graph.outputs().back(), xs);
  Values outputs(graph.outputs().begin(), graph.outputs().begin() + own_outputs);
  outputs.insert(outputs.end(), gradients.begin(), gradients.end());
  graph.set_outputs(outputs);
  expand_composites(graph, [](const Node& node) { return node.op().domain() == "com.microsoft"; });
  // The weights are still inputs here, so that none is folded into another tensor.
  optimize_model(model, config);
  for (auto& [x, tensor] : constants) graph.make_constant(x, std::move(tensor));
}

}  // namespace onward::training
