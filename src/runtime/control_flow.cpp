#include "runtime/control_flow.h"

#include "graph/builder.h"
#include "runtime/program.h"

namespace onward {
namespace {

std::shared_ptr<const Program> compile(const Node& node, std::string_view name,
                                       const Environment& environment) {
  return std::make_shared<Program>(node.subgraph(name), environment);
}

bool truth_of(const Datum& condition) {
  const Tensor& tensor = condition.tensor();
  require(tensor.size() == 1, "expected the condition to have one element, got shape {}",
          tensor.shape());
  return *tensor.data<bool>();
}

Kernel if_kernel(const Node& node, const Environment& environment) {
  return {
      .run_dynamic = [taken = compile(node, "then_branch", environment),
                      other = compile(node, "else_branch", environment)](const DynamicCall& call) {
        return (truth_of(*call.inputs[0]) ? taken : other)->run(call.inputs.subspan(1), call.run);
      }};
}

/// Joins the values that each trip gave, along a new first axis.
Tensor stack(const std::vector<Tensor>& parts, const DynamicCall& call) {
  Shape shape = parts[0].shape();
  shape.insert(shape.begin(), std::ssize(parts));
  Tensor result = call.allocate(parts[0].dtype(), std::move(shape));
  std::byte* target = result.bytes();
  for (const Tensor& part : parts) {
    require(part.shape() == parts[0].shape(), "a scan output changed its shape from {} to {}",
            parts[0].shape(), part.shape());
    copy_elements(part.dtype(), part.bytes(), target, part.size());
    target += part.byte_size();
  }
  return result;
}

/// Returns the scan outputs of a loop that makes no trip. Their items have the shapes that the
/// first trip would have given, with 0 for any size that only running it could tell.
std::vector<Datum> empty_scans(const Graph& body, std::span<const Datum* const> arguments,
                               size_t first_scan, const DynamicCall& call) {
  Graph trip(body.ops(), true);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_given = arguments[i]->is_tensor();
    trip.add_input({},
                   is_given ? Facts::of_constant(arguments[i]->tensor()) : body.inputs()[i]->facts);
  }
  const Values results = Builder(trip).inline_graph(body, trip.inputs());
  std::vector<Datum> scans;
  for (size_t i = first_scan; i < results.size(); ++i) {
    const Value& item = results[i]->rank() >= 0 ? *results[i] : *body.outputs()[i];
    Shape shape = {0};
    for (const Dim& dim : item.facts.shape.value_or(Dims()))
      shape.push_back(dim.is_constant() ? dim.value() : 0);
    scans.emplace_back(call.allocate(item.dtype(), std::move(shape)));
  }
  return scans;
}

std::vector<Datum> run_loop(const Program& body, const DynamicCall& call) {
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

  const Graph& graph = call.node.subgraph("body");
  const size_t first_scan = state.size() - 1;
  std::vector<std::vector<Tensor>> scans(graph.outputs().size() - first_scan);
  for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
    call.run.throw_if_terminated();
    state[0] = Tensor::scalar(trip);
    std::vector<Datum> results = body.run(arguments, call.run);
    goes_on = truth_of(results[0]);
    for (size_t i = 1; i < first_scan; ++i) state[i + 1] = std::move(results[i]);
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[first_scan + i].tensor());
  }

  std::vector<Datum> outputs(state.begin() + 2, state.end());
  if (!scans.empty() && scans[0].empty()) {
    std::ranges::move(empty_scans(graph, arguments, first_scan, call), std::back_inserter(outputs));
  } else {
    for (const std::vector<Tensor>& parts : scans) outputs.emplace_back(stack(parts, call));
  }
  return outputs;
}

}  // namespace

Kernel control_flow_kernel(const Node& node, const Environment& environment) {
  if (node.is("If")) return if_kernel(node, environment);
  if (!node.is("Loop")) fail(ErrorCode::kNotImplemented, "its subgraphs cannot be run");
  return {.run_dynamic = [body = compile(node, "body", environment)](const DynamicCall& call) {
    return run_loop(*body, call);
  }};
}

}  // namespace onward
