#include "runtime/control_flow.h"

#include "graph/builder.h"
#include "runtime/program.h"

namespace onward {
namespace {

/// A Body is a compiled subgraph.
struct Body {
  Body(const Node& node, std::string_view name, const Environment& environment, Locator& locator)
      : graph(node.subgraph(name)),
        boundary(locator.boundary_of(node, graph)),
        program(node.subgraph(name), environment, boundary) {}

  Arena& arena_of_output(size_t i, const Run& run) const {
    return run.environment().arena(boundary.outputs[i].value_or(Environment::kHost));
  }

  const Graph& graph;
  Boundary boundary;
  Program program;
};

bool truth_of(const Datum& condition) {
  const Tensor& tensor = condition.tensor();
  require(tensor.size() == 1, "expected the condition to have one element, got shape {}",
          tensor.shape());
  return *tensor.data<bool>();
}

/// Joins the values that each trip gave, along a new first axis.
Tensor stack(const std::vector<Tensor>& parts, Arena& arena, Run& run) {
  Shape shape = parts[0].shape();
  for (const Tensor& part : parts) {
    require(part.shape() == shape, "a scan output changed its shape from {} to {}", shape,
            part.shape());
  }
  shape.insert(shape.begin(), std::ssize(parts));
  Tensor result = arena.tensor(parts[0].dtype(), std::move(shape));
  Address target = result.address();
  for (const Tensor& part : parts) {
    if (result.is_on_host()) {
      copy_elements(part.dtype(), part.bytes(), target.pointer(), part.size());
    } else if (part.size() > 0) {
      run.stream(result.device()).copy({target}, {part.address()}, part.byte_size(), 1);
    }
    target.offset += part.byte_size();
  }
  run.synchronize();
  return result;
}

/// Returns the scan outputs of a loop that makes no trip. Their items have the shapes that the
/// first trip would have given, with 0 for any size that only running it could tell.
std::vector<Datum> empty_scans(const Body& compiled, std::span<const Datum* const> arguments,
                               size_t first_scan, const Run& run) {
  const Graph& body = compiled.graph;
  Graph trip(body.ops(), true);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_given = arguments[i]->is_tensor();
    trip.add_input({}, is_given ? Facts::of_constant(arguments[i]->tensor().on_host())
                                : body.inputs()[i]->facts);
  }
  const Values results = Builder(trip).inline_graph(body, trip.inputs());
  std::vector<Datum> scans;
  for (size_t i = first_scan; i < results.size(); ++i) {
    const Value& item = results[i]->rank() >= 0 ? *results[i] : *body.outputs()[i];
    Shape shape = {0};
    for (const Dim& dim : item.facts.shape.value_or(Dims()))
      shape.push_back(dim.is_constant() ? dim.value() : 0);
    scans.emplace_back(compiled.arena_of_output(i, run).tensor(item.dtype(), std::move(shape)));
  }
  return scans;
}

std::vector<Datum> run_loop(const Body& body, const DynamicCall& call) {
  const size_t own_inputs = call.inputs.size() - call.node.capture_count;
  const auto given = [&](size_t i) { return i < own_inputs && call.has(i); };
  const int64_t trips = given(0) ? call.tensor(0).to_int() : INT64_MAX;
  bool goes_on = !given(1) || truth_of(*call.inputs[1]);

  // The state is the trip's number, the condition, and the carried values.
  std::vector<Datum> state(2);
  for (size_t i = 2; i < own_inputs; ++i) state.push_back(*call.inputs[i]);
  state[1] = Tensor::scalar(true);
  std::vector<const Datum*> arguments;
  arguments.reserve(state.size() + call.node.capture_count);
  for (const Datum& value : state) arguments.push_back(&value);
  const auto captures = call.inputs.subspan(own_inputs);
  arguments.insert(arguments.end(), captures.begin(), captures.end());

  const size_t first_scan = state.size() - 1;
  std::vector<std::vector<Tensor>> scans(body.graph.outputs().size() - first_scan);
  for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
    call.run.throw_if_terminated();
    state[0] = Tensor::scalar(trip);
    std::vector<Datum> results = body.program.run(arguments, call.run);
    goes_on = truth_of(results[0]);
    for (size_t i = 1; i < first_scan; ++i) state[i + 1] = std::move(results[i]);
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[first_scan + i].tensor());
  }

  std::vector<Datum> outputs(state.begin() + 2, state.end());
  if (!scans.empty() && scans[0].empty()) {
    std::ranges::move(empty_scans(body, arguments, first_scan, call.run),
                      std::back_inserter(outputs));
  } else {
    for (size_t i = 0; i < scans.size(); ++i)
      outputs.emplace_back(
          stack(scans[i], body.arena_of_output(first_scan + i, call.run), call.run));
  }
  return outputs;
}

}  // namespace

Kernel control_flow_kernel(const Node& node, const Environment& environment, Locator& locator) {
  const auto compile = [&](std::string_view name) {
    return std::make_shared<const Body>(node, name, environment, locator);
  };
  if (node.is("If")) {
    return {.run_dynamic = [taken = compile("then_branch"),
                            other = compile("else_branch")](const DynamicCall& call) {
      const Body& branch = truth_of(*call.inputs[0]) ? *taken : *other;
      return branch.program.run(call.inputs.subspan(1), call.run);
    }};
  }
  if (!node.is("Loop")) fail(ErrorCode::kNotImplemented, "its subgraphs cannot be run");
  return {.run_dynamic = [body = compile("body")](const DynamicCall& call) {
    return run_loop(*body, call);
  }};
}

}  // namespace onward
