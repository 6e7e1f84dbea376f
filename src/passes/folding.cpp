// Computing at load what does not depend on the inputs.

#include <algorithm>

#include "base/error.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

/// A fold may double its inputs, as widening float16 does, and add this much. Anything larger, such
/// as a big Expand, is cheaper to make in each run than to keep.
constexpr size_t kMaxGrowthBytes = size_t{1} << 20;

/// A provider may multiply the codes themselves, so these weights are left quantized. A depthwise
/// convolution has too few of them to gain.
bool feeds_quantized_product(const Value& weights) {
  if (!weights.has_one_use()) return false;
  const auto [product, input] = weights.uses()[0];
  if (input != 1 || !is_one_of(*product, {"Conv", "MatMul", "Gemm"})) return false;
  if (product->is("Conv") && product->integer("group") > 1 && weights.dim(1) == 1) return false;
  return has_quantized_input(*product);
}

/// Returns whether a value has a reader that `lower_quantized_weights` serves.
bool is_read_as_weights(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const auto& use) {
    const auto [reader, input] = use;
    if (reader->is("Transpose")) return is_read_as_weights(*reader->output());
    if (reader->is("Reshape")) return input == 0;
    return reader->is("Gather")
               ? input == 0
               : input == 1 && is_one_of(*reader, {"MatMul", "Gemm", "Conv", "ConvTranspose"});
  });
}

bool stays_quantized(const Node& node) {
  return node.is("DequantizeLinear") &&
         (feeds_quantized_product(*node.output()) ||
          (is_stored_weight(node) && is_read_as_weights(*node.output())));
}

Replacement fold_constants(Builder& b, const Node& node, const Evaluator& evaluate) {
  // A loop might never end, and an If is inlined instead.
  if (node.has_effect() || !node.subgraphs.empty()) return {};
  if (stays_quantized(node)) return {};
  size_t allowed = kMaxGrowthBytes;
  for (const Value* input : node.inputs()) {
    if (input == nullptr) continue;
    if (input->constant() == nullptr) return {};
    allowed += 2 * input->constant()->byte_size();
  }
  for (const Value* output : node.outputs()) {
    const auto shape = output->facts.static_shape();
    if (!output->facts.type.is_tensor() || output->facts.type.optional) return {};
    if (shape && product(*shape) * size_of(output->dtype()) > allowed) return {};
    if (node.op().is(kView) && shape)
      return b.constant(node.input(0)->constant()->reshaped(*shape));
    if (output->dtype() == DType::kString) return {};  // Its shape does not bound its size.
  }
  std::vector<Tensor> results;
  try {
    results = evaluate(node);
  } catch (const Error&) {
    return {};  // It is reported if the node ever runs.
  }
  Values values;
  for (Tensor& result : results) {
    if (result.byte_size() > allowed) return {};
    values.push_back(b.constant(std::move(result)));
  }
  return values;
}

/// Folds Shape arithmetic whose result is the same for every input.
Replacement fold_elements(Builder& b, const Node& node) {
  if (node.outputs().size() != 1 || node.has_effect()) return {};
  const Facts& facts = node.output()->facts;
  const auto numbers = facts.elements ? to_ints(*facts.elements) : std::nullopt;
  if (!numbers) return {};
  return b.constant(Tensor::of(*numbers, facts.static_shape().value()).cast(facts.type.dtype));
}

Replacement inline_known_branch(Builder& b, const Node& node) {
  const std::optional<double> condition = node.input(0)->scalar();
  if (!condition) return {};
  const Values captures(node.inputs().begin() + 1, node.inputs().end());
  return b.inline_graph(node.subgraph(*condition != 0 ? "then_branch" : "else_branch"), captures);
}

/// Folding may have settled the rank that a deferred macro was waiting for.
Replacement expand_deferred_macro(Builder& b, const Node& node) {
  if (!node.op().is(kMacro)) return {};
  const std::optional<Values> results = expand_macro(b.graph(), *node.output()->producer());
  for (size_t i = 0; results && i < results->size(); ++i) {
    if ((*results)[i] == nullptr && node.output(i)->is_used()) return {};
  }
  return results.value_or(Values());
}

}  // namespace

void inline_known_branches(Graph& graph) {
  rewrite(graph, {{"inline_known_branch", {"If"}, inline_known_branch}}, {});
}

Rules folding_rules(const Evaluator& evaluate) {
  return {
      {"fold_elements", {}, fold_elements},
      {"fold_constants",
       {},
       [evaluate](Builder& b, const Node& node) { return fold_constants(b, node, evaluate); }},
      {"inline_known_branch", {"If"}, inline_known_branch},
      {"expand_deferred_macro", {}, expand_deferred_macro},
  };
}

}  // namespace onward
