#include "training/language_model.h"

#include "graph/ports.h"
#include "ops/attention/causal_attention.h"
#include "ops/decomposition.h"
#include "passes/passes.h"
#include "training/losses.h"

namespace onward::training {
namespace {

constexpr std::string_view kTokens = "input_ids";
constexpr std::string_view kMask = "attention_mask";

/// Its first dynamic axis is the batch's, and any other is empty. A recurrent state starts as
/// zeros.
Expr empty_past(const Port& past, Expr rows) {
  Builder& b = rows.builder();
  require(past.shape.has_value(), "expected the model to declare the shape of '{}'", past.name);
  Values sizes;
  for (const DeclaredDim& dim : *past.shape) {
    const auto* fixed = std::get_if<int64_t>(&dim);
    const bool is_batch =
        fixed == nullptr && std::ranges::count(sizes, static_cast<Value*>(rows)) == 0;
    sizes.push_back(is_batch ? rows : b.ints({fixed != nullptr ? *fixed : 0}));
  }
  return sizes.empty() ? b.integer(0) : ops::filled(b, past.type.dtype, 0, sizes);
}

/// Returns what stands in for an input, or null if the batch must hold it.
Value* implied_input(const Port& port, Expr tokens) {
  Builder& b = tokens.builder();
  if (port.name == kMask) return ops::filled(b, port.type.dtype, 1, {tokens.dims()});
  if (port.name.starts_with("past")) return empty_past(port, tokens.dim(0));
  if (port.name == "cache_position") return ops::positions(tokens.dim(1));
  if (port.name != "position_ids") return nullptr;
  const Expr positions = ops::positions(tokens.dim(1)).with("Expand", tokens.dims());
  // A model that also sees images has several positions for each token, all the same for text.
  const auto* axes =
      port.shape && port.shape->size() == 3 ? std::get_if<int64_t>(port.shape->data()) : nullptr;
  return axes != nullptr ? positions.with("Expand", b.ints({*axes, 1, 1})) : positions;
}

/// GroupQueryAttention writes its keys and values into a cache, which now holds nothing else.
Replacement attend_without_cache(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  for (const size_t i : {1, 2}) {
    const Node* write = node.input(i)->produced_by("TensorScatter");
    if (write == nullptr) return {};
    inputs[i] = write->input(1);
  }
  inputs[ops::kCausalStarts] = ops::filled(b, DType::kInt64, 0, {b(node.input(0)).dim(0)});
  return b.copy(node, inputs).outputs();
}

void drop_presents(Model& model) {
  Values kept;
  for (const Port& port : std::vector<Port>(model.outputs)) {
    if (!port.name.starts_with("present")) kept.push_back(output_named(model, port.name));
  }
  std::erase_if(model.outputs, [](const Port& port) { return port.name.starts_with("present"); });
  model.graph->set_outputs(kept);
}

/// Returns the whole numbers that a batch has under this name, in the shape of its tokens.
std::optional<Ints> take_numbers(std::vector<Feed>& batch, std::string_view name,
                                 const Shape& shape) {
  const auto found = std::ranges::find(batch, name, &Feed::name);
  if (found == batch.end()) return std::nullopt;
  require(found->value.is_tensor() && found->value.tensor().shape() == shape,
          "expected '{}' to have the shape of '{}', which is {}", name, kTokens, shape);
  const Tensor given = found->value.tensor().on_host();
  require(name == kMask || is_integer(given.dtype()), "expected '{}' to hold tokens, got {}", name,
          given.dtype());
  if (name != kTokens) batch.erase(found);
  return given.cast(DType::kInt64).to_ints();
}

}  // namespace

void take_whole_sequences(Model& model) {
  Graph& graph = *model.graph;
  Value* tokens = input_named(model, kTokens);
  require(tokens != nullptr, "the loss next_token needs a model with the input '{}'", kTokens);
  for (const char* name : {"use_cache_branch", "num_logits_to_keep", "logits_to_keep"})
    fix_input(model, name, 0);
  Builder b(graph, graph.first());
  for (size_t i = model.inputs.size(); i-- > 0;) {
    Value* implied = implied_input(model.inputs[i], b(tokens));
    if (implied == nullptr) continue;
    graph.replace_uses(graph.inputs()[i], b(implied).cast(model.inputs[i].type.dtype));
    graph.remove_input(i);
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
  drop_presents(model);
  inline_known_branches(graph);
  rewrite(graph, {{"attend_without_cache", {ops::kCausalAttention}, attend_without_cache}}, {});
}

std::vector<Port> sequence_inputs(std::vector<Port> inputs) {
  std::erase_if(inputs, [](const Port& port) { return port.name == kLabels; });
  for (const std::string_view name : {kMask, kLabels}) {
    inputs.push_back({std::string(name),
                      {DType::kInt64},
                      std::vector<DeclaredDim>(2),
                      Tensor(DType::kInt64, {0, 0})});
  }
  return inputs;
}

std::vector<Feed> with_next_tokens(std::vector<Feed> batch, int64_t ignored) {
  const auto tokens = std::ranges::find(batch, kTokens, &Feed::name);
  require(tokens != batch.end() && tokens->value.is_tensor() && tokens->value.tensor().rank() == 2,
          "expected the batch to hold '{}', of shape [rows, tokens]", kTokens);
  const Shape shape = tokens->value.tensor().shape();
  std::optional<Ints> labels = take_numbers(batch, kLabels, shape);
  if (!labels) labels = take_numbers(batch, kTokens, shape);
  const Ints mask = take_numbers(batch, kMask, shape).value_or(Ints(product(shape), 1));
  Ints next(product(shape), ignored);
  for (int64_t i = 0; i < std::ssize(next); ++i) {
    if (i % shape[1] == 0 || mask[i] == 0) continue;
    require(mask[i - 1] != 0, "row {} of '{}' has padding before a token; pad on the right",
            i / shape[1], kMask);
    next[i - 1] = labels.value()[i];
  }
  batch.push_back({kLabels, Tensor::of(next, shape)});
  return batch;
}

}  // namespace onward::training
