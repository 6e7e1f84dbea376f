#include "runtime/control_flow.h"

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
Tensor stack(const std::vector<Tensor>& parts, const Facts& facts, const DynamicCall& call) {
  Shape shape = {std::ssize(parts)};
  if (!parts.empty()) {
    shape.insert(shape.end(), parts[0].shape().begin(), parts[0].shape().end());
  } else if (facts.shape) {
    for (const Dim& dim : *facts.shape) shape.push_back(dim.is_constant() ? dim.value() : 0);
  }
  Tensor result = call.allocate(facts.type.dtype, std::move(shape));
  std::byte* target = result.bytes();
  for (const Tensor& part : parts) {
    require(part.shape() == parts[0].shape(), "a scan output changed its shape from {} to {}",
            parts[0].shape(), part.shape());
    copy_elements(part.dtype(), part.bytes(), target, part.size());
    target += part.byte_size();
  }
  return result;
}

std::vector<Datum> run_loop(const Program& body, const DynamicCall& call) {
  const size_t own_inputs = call.inputs.size() - call.node.capture_count;
  const auto given = [&](size_t i) { return i < own_inputs && call.has(i); };
  const int64_t trips = given(0) ? call.tensor(0).to_int() : INT64_MAX;
  bool goes_on = !given(1) || truth_of(*call.inputs[1]);

  // The trip's number, the condition, and the carried values.
  std::vector<Datum> state(2);
  for (size_t i = 2; i < own_inputs; ++i) state.push_back(*call.inputs[i]);
  state[1] = Tensor::scalar(true);
  std::vector<const Datum*> arguments;
  arguments.reserve(state.size() + call.node.capture_count);
  for (const Datum& value : state) arguments.push_back(&value);
  const auto captures = call.inputs.subspan(own_inputs);
  arguments.insert(arguments.end(), captures.begin(), captures.end());

  const Values& body_outputs = call.node.subgraph("body").outputs();
  const size_t first_scan = state.size() - 1;
  std::vector<std::vector<Tensor>> scans(body_outputs.size() - first_scan);
  for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
    call.run.throw_if_terminated();
    state[0] = Tensor::scalar(trip);
    std::vector<Datum> results = body.run(arguments, call.run);
    goes_on = truth_of(results[0]);
    for (size_t i = 1; i < first_scan; ++i) state[i + 1] = std::move(results[i]);
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[first_scan + i].tensor());
  }

  std::vector<Datum> outputs(state.begin() + 2, state.end());
  for (size_t i = 0; i < scans.size(); ++i) {
    outputs.emplace_back(stack(scans[i], body_outputs[first_scan + i]->facts, call));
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
