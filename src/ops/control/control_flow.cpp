// Operators that run subgraphs, and Identity, which passes on a value of any kind.

#include "ops/families.h"

namespace onward::ops {
namespace {

/// Returns what holds for a value that is either `a` or `b`.
Facts either(const Facts& a, const Facts& b) {
  Facts facts{a.type};
  facts.type.optional |= b.type.optional;
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return facts;
  facts.shape = a.shape;
  for (size_t i = 0; i < a.shape->size(); ++i) {
    if ((*a.shape)[i] != (*b.shape)[i]) (*facts.shape)[i] = Dim::unknown();
  }
  return facts;
}

void if_types(Inference& c) {
  const Values& taken = c.node.subgraph("then_branch").outputs();
  const Values& other = c.node.subgraph("else_branch").outputs();
  require(taken.size() == c.output_count() && other.size() == c.output_count(),
          "expected each branch to have the node's {} outputs, got {} and {}", c.output_count(),
          taken.size(), other.size());
  for (size_t i = 0; i < c.output_count(); ++i) {
    const Facts& a = taken[i]->facts;
    const Facts& b = other[i]->facts;
    require(a.type.matches(b.type), "the branches disagree on output {}: {} and {}", i, a.type,
            b.type);
    c.out(i) = either(a, b);
  }
}

/// Returns the trip's number, the condition, and the carried values, whose shapes may change on
/// each trip.
std::vector<Facts> loop_body_inputs(const Inference& c) {
  std::vector<Facts> inputs = {{{DType::kInt64}, Dims()}, {{DType::kBool}, Dims()}};
  for (size_t i = 2; i < c.input_count(); ++i) {
    require(c.has(i), "input {} is required, but missing", i);
    inputs.push_back({c.in(i).type});
  }
  return inputs;
}

void loop_types(Inference& c) {
  const Values& results = c.node.subgraph("body").outputs();
  const size_t carried = std::max<size_t>(c.input_count(), 2) - 2;
  require(results.size() > std::max(carried, c.output_count()),
          "expected the body to have a condition and {} more outputs, got {} in all",
          std::max(carried, c.output_count()), results.size());
  require(results[0]->facts.type.matches({DType::kBool}),
          "expected the body's first output to be a bool, got {}", results[0]->facts.type);
  for (size_t i = 0; i + 1 < results.size(); ++i) {
    const Facts& result = results[i + 1]->facts;
    if (i < carried) {
      require(result.type.matches(c.in(i + 2).type), "carried value {} starts as {} and becomes {}",
              i, c.in(i + 2).type, result.type);
      if (i >= c.output_count()) continue;
      c.out(i) = either(c.in(i + 2), result);
      c.out(i).type.optional = result.type.optional;
    } else {
      require(result.type.is_tensor(), "expected a scan output to be a tensor, got {}",
              result.type);
      if (i >= c.output_count()) continue;
      c.out(i) = {result.type};
      if (!result.shape) continue;
      // A symbolic dimension may depend on the trip, and there may be no trip.
      Dims& stacked = c.out(i).shape.emplace(1, Dim::unknown());
      for (const Dim& dim : *result.shape) {
        stacked.push_back(dim.is_constant() ? dim : Dim::unknown());
      }
    }
  }
}

}  // namespace

void define_control_flow(OpRegistry& ops) {
  ops.add({.name = "If",
           .since = 13,
           .signature = "bool -> *...",
           .traits = kDynamic,
           .subgraph_inputs = [](const Inference&) { return std::vector<Facts>(); },
           .types = if_types});
  ops.add({.name = "Loop",
           .since = 13,
           .signature = "int64?, bool?, *?... -> *...",
           .traits = kDynamic,
           .subgraph_inputs = loop_body_inputs,
           .types = loop_types});
  ops.add({.name = "Identity",
           .signature = "* -> *",
           .types = [](Inference& c) { c.out().type = c.in(0).type; },
           .shapes = same_shape,
           .elements = same_elements,
           .decompose = [](Builder&, const Node& node) { return node.inputs(); }});
}

}  // namespace onward::ops
