// Comparing two runs of a model, or the outputs of two models.

#include "runtime/compare.h"

#include "bindings/python/session.h"

namespace onward::python {
namespace {

nb::dict describe_difference(const Difference& difference) {
  nb::dict entry;
  entry["value"] = to_text(difference.value);
  entry["error"] = difference.error;
  entry["cosine"] = difference.cosine;
  entry["detail"] = to_text(difference.detail);
  return entry;
}

nb::dict describe_comparison(const Comparison& comparison) {
  nb::list outputs;
  for (const Difference& difference : comparison.outputs)
    outputs.append(describe_difference(difference));
  nb::dict result;
  result["outputs"] = outputs;
  result["first"] = nb::none();
  if (comparison.first) {
    nb::dict first = describe_difference(comparison.first->difference);
    first["node"] = to_text(comparison.first->node);
    first["op"] = comparison.first->op;
    result["first"] = first;
  }
  return result;
}

/// `session` holds the same model, and gives the inputs their names and types.
nb::dict compare(nb::handle source, const frontend::InferenceSession& session,
                 const nb::dict& inputs, const Config& reference, const Config& candidate,
                 double tolerance) {
  std::vector<nb::object> keep_alive;
  const std::vector<Feed> feeds = to_feeds(inputs, session, keep_alive);
  const onnx::Source original = to_source(source);
  Comparison comparison;
  {
    const Unlocked unlocked;
    comparison = compare_runs(reference.load_model(original), feeds, reference.session_config(),
                              candidate.session_config(), tolerance);
  }
  return describe_comparison(comparison);
}

/// A model, and its outputs by name from any engine.
struct ModelOutputs {
  Model model;
  nb::dict values;

  Datum real_output(const std::string& name, std::vector<nb::object>& keep_alive) const {
    const auto port = std::ranges::find(model.outputs, name, &Port::name);
    require(port != model.outputs.end(), "the model has no output '{}'", name);
    const Value* value = model.graph->outputs()[static_cast<size_t>(port - model.outputs.begin())];
    return real_numbers(to_datum(values[to_text(name)], port->type, keep_alive), coding_of(*value));
  }
};

/// Compares each of the reference's outputs with the candidate's of that name.
nb::dict compare_outputs(nb::handle reference_source, const nb::dict& expected,
                         nb::handle candidate_source, const nb::dict& actual,
                         const Config& config) {
  const ModelOutputs reference{config.load_model(to_source(reference_source)), expected};
  const ModelOutputs candidate{config.load_model(to_source(candidate_source)), actual};
  Comparison comparison;
  for (const Port& port : reference.model.outputs) {
    std::vector<nb::object> keep_alive;
    const Datum wanted = reference.real_output(port.name, keep_alive);
    const Datum got = candidate.real_output(port.name, keep_alive);
    comparison.outputs.emplace_back(difference(wanted, got)).value = port.name;
  }
  return describe_comparison(comparison);
}

}  // namespace

void bind_compare(nb::module_& module) {
  module.def("compare", compare);
  module.def("compare_outputs", compare_outputs);
}

}  // namespace onward::python
