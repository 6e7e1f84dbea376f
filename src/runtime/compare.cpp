#include "runtime/compare.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "base/numbers/random.h"

namespace onward {
namespace {

Difference larger(Difference a, Difference b) {
  return b.error > a.error ? std::move(b) : std::move(a);
}

std::optional<double> cosine_of(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const std::vector<double>& x, const std::vector<double>& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  const double cosine = dot(a, b) / (std::sqrt(dot(a, a)) * std::sqrt(dot(b, b)));
  return std::isfinite(cosine) ? std::optional(std::clamp(cosine, -1.0, 1.0)) : std::nullopt;
}

Difference tensor_difference(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) {
    return {"", HUGE_VAL, text("shape {} against {}", actual.shape(), expected.shape())};
  }
  if (!is_float(expected.dtype()) || !is_float(actual.dtype())) {
    if (expected == actual) return {};
    if (expected.dtype() != actual.dtype())
      return {"", HUGE_VAL, text("{} against {}", actual.dtype(), expected.dtype())};
    return {"", HUGE_VAL, text("{} elements differ", expected.dtype())};
  }
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> got = actual.to_doubles();
  double scale = 0;
  double worst = 0;
  size_t index = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(wanted[i])) scale = std::max(scale, std::abs(wanted[i]));
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double gap = std::isnan(got[i] - wanted[i]) ? HUGE_VAL : std::abs(got[i] - wanted[i]);
    if (gap > worst) worst = gap, index = i;
  }
  const std::optional<double> cosine = cosine_of(wanted, got);
  if (worst == 0) return {"", 0, "", cosine};
  return {"", worst / scale,
          text("element {} is {:.8g} against {:.8g}", index, got[index], wanted[index]), cosine};
}

/// Reads the scale and the zero point that are the node's inputs `first` and `first + 1`.
Coding constant_coding(const Node& node, size_t first) {
  const auto single = [](const Value* value) -> std::optional<double> {
    if (value == nullptr) return 0;
    const Tensor* constant = value->constant();
    if (constant == nullptr || constant->size() != 1) return std::nullopt;
    return constant->to_doubles()[0];
  };
  const std::optional<double> scale = single(node.input(first));
  const std::optional<double> zero = single(node.input(first + 1));
  return scale && zero ? Coding{*scale, *zero} : Coding{};
}

/// Returns the model's first `count` nodes. Its outputs are those of their values that the others
/// need.
Model beginning_of(const Model& model, size_t count) {
  std::unique_ptr<Graph> graph = clone(*model.graph);
  std::vector<Node*> nodes;
  nodes.reserve(graph->nodes().size());
  for (Node& node : graph->nodes()) nodes.push_back(&node);
  const std::unordered_set<const Node*> later(nodes.begin() + static_cast<ptrdiff_t>(count),
                                              nodes.end());
  const auto is_needed = [&](const Value* value) {
    return value->is_graph_output() || std::ranges::any_of(value->uses(), [&](const Use& use) {
             return later.contains(use.node);
           });
  };
  Values needed;
  for (size_t i = 0; i < count; ++i) {
    std::ranges::copy_if(nodes[i]->outputs(), std::back_inserter(needed), is_needed);
  }
  // The old outputs give way to a placeholder, which lets the later nodes die.
  for (Value* output : Values(graph->outputs())) {
    if (later.contains(output->producer())) graph->replace_uses(output, Builder(*graph).integer(0));
  }
  for (Value* value : needed) graph->add_output(value);
  graph->erase_dead_nodes();
  Model part = Model::of(std::move(graph));
  part.inputs = model.inputs;
  return part;
}

}  // namespace

Difference difference(const Datum& expected, const Datum& actual) {
  if (expected.kind_name() != actual.kind_name()) {
    return {"", HUGE_VAL, text("{} against {}", actual.kind_name(), expected.kind_name())};
  }
  if (expected.is_none()) return {};
  if (expected.is_tensor()) return tensor_difference(expected.tensor(), actual.tensor());
  if (expected.is_map()) {
    return larger(tensor_difference(expected.map().keys, actual.map().keys),
                  tensor_difference(expected.map().values, actual.map().values));
  }
  if (expected.sequence().size() != actual.sequence().size())
    return {"", HUGE_VAL, "the lengths differ"};
  Difference worst;
  for (size_t i = 0; i < expected.sequence().size(); ++i) {
    worst = larger(std::move(worst), difference(expected.sequence()[i], actual.sequence()[i]));
  }
  return worst;
}

std::optional<Coding> coding_of(const Value& value) {
  // Codes keep their meaning through nodes that keep their type, such as Reshape and MaxPool.
  for (const Value* codes = &value; const Node* node = codes->producer(); codes = node->input(0)) {
    if (node->is("QuantizeLinear")) return constant_coding(*node, 1);
    if (node->is("QLinearConv")) return constant_coding(*node, 6);
    if (node->is("MatMulInteger") || node->is("ConvInteger")) return Coding{};
    if (!is_integer(codes->dtype())) break;
    // Its other output of integers is the zero point, which always stands for zero.
    if (node->is("DynamicQuantizeLinear")) return Coding{codes == node->output(0) ? 1.0 : 0.0};
    if (node->input(0) == nullptr || node->input(0)->dtype() != codes->dtype()) break;
  }
  return std::nullopt;
}

Datum real_numbers(Datum datum, const std::optional<Coding>& coding) {
  if (!coding || !datum.is_tensor()) return datum;
  std::vector<double> numbers = datum.tensor().to_doubles();
  for (double& number : numbers) number = (number - coding->zero) * coding->scale;
  return Tensor::of(numbers).reshaped(datum.tensor().shape());
}

Comparison compare_runs(const Model& model, std::span<const Feed> feeds,
                        const SessionConfig& reference, const SessionConfig& candidate,
                        double tolerance) {
  const auto differences = [&](size_t count) {
    std::vector<Port> ports;
    const auto run = [&](const SessionConfig& config) {
      Model part = beginning_of(model, count);
      std::vector<std::optional<Coding>> codings;
      for (const Value* output : part.graph->outputs()) codings.push_back(coding_of(*output));
      const Session session(std::move(part), config);
      ports = session.outputs();
      set_seed(0);
      std::vector<Datum> outputs = session.run(feeds);
      for (size_t i = 0; i < outputs.size(); ++i)
        outputs[i] = real_numbers(std::move(outputs[i]), codings[i]);
      return outputs;
    };
    const std::vector<Datum> expected = run(reference);
    const std::vector<Datum> actual = run(candidate);
    std::vector<Difference> all;
    for (size_t i = 0; i < ports.size(); ++i) {
      all.emplace_back(difference(expected[i], actual[i])).value = ports[i].name;
    }
    return all;
  };
  const auto worst = [](const std::vector<Difference>& all) {
    return all.empty() ? Difference() : *std::ranges::max_element(all, {}, &Difference::error);
  };

  size_t agrees = 0;
  size_t differs = model.graph->nodes().size();
  Comparison result{differences(differs)};
  result.outputs.resize(model.outputs.size());
  for (size_t i = 0; i < model.outputs.size(); ++i) result.outputs[i].value = model.outputs[i].name;
  Difference found = worst(result.outputs);
  if (found.error <= tolerance || differs == 0) return result;
  while (differs - agrees > 1) {
    const size_t middle = (agrees + differs) / 2;
    Difference here = worst(differences(middle));
    (here.error > tolerance ? differs : agrees) = middle;
    if (differs == middle) found = std::move(here);
  }
  const Node& node = *std::next(model.graph->nodes().begin(), static_cast<ptrdiff_t>(agrees));
  result.first = {node.name, node.op().name, std::move(found)};
  return result;
}

}  // namespace onward
