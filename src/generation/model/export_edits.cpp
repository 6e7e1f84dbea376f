#include "generation/model/export_edits.h"

#include <algorithm>
#include <cmath>

#include "generation/model/adapters.h"
#include "generation/model/port_names.h"
#include "graph/ports.h"
#include "ops/attention/causal_attention.h"
#include "ops/linear/projection.h"
#include "ops/quantized/block_quantization.h"

namespace onward::generation {
namespace {

/// Returns the input of the product that makes the logits, if nothing after it mixes the tokens.
std::optional<Use> head_of(Value* logits) {
  for (Value* x = logits; x->producer() != nullptr && x->uses().size() == (x == logits ? 0 : 1);) {
    Node& node = *x->producer();
    if (node.is(ops::kMatMulNBits) ||
        (node.is(ops::kProject) && node.input(ops::kProjectChoices) == nullptr) ||
        (node.is("MatMul") && node.input(1)->rank() == 2))
      return node.input(0)->rank() == 3 ? std::optional(Use{&node, 0}) : std::nullopt;
    Values varying;
    std::ranges::copy_if(node.inputs(), std::back_inserter(varying), [](const Value* input) {
      return input != nullptr &&
             (input->constant() == nullptr || (input->rank() > 1 && input->dim(-2) != 1));
    });
    if (!node.op().is(kElementwise) || varying.size() != 1) break;
    x = varying[0];
  }
  return std::nullopt;
}

/// A model such as Phi-3 picks its rotary angles by the length of what it has been given so far.
/// That would differ from chunk to chunk and from sequence to sequence, so the engine decides.
void feed_context_length(Model& model, int64_t short_context) {
  Value* context = nullptr;
  for (Node& node : model.graph->nodes()) {
    if (!node.op().name.starts_with("Greater") && !node.op().name.starts_with("Less")) continue;
    for (const size_t i : {0, 1}) {
      const Value* length = node.input(i);
      const std::optional<double> bound = node.input(1 - i)->scalar();
      if (!bound || std::abs(*bound - static_cast<double>(short_context)) > 1 ||
          length->rank() < 0 || product(length->shape()) != 1)
        continue;
      if (context == nullptr)
        context = add_input(model, {kContextInput, {DType::kInt64}, std::vector<DeclaredDim>()});
      Builder b(*model.graph, &node);
      model.graph->set_input(node, i,
                             b(context).cast(length->dtype()).unsqueeze(iota(0, length->rank())));
      break;
    }
  }
}

/// The engine's cache keeps each token in its own slot.
void remove_windowing(Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.is(ops::kHeldInWindow) || node.is(ops::kSlideWindow))
      graph.replace_uses(node.output(), node.input(0));
  }
}

/// A model that also sees images has several positions for each token. For text they are all the
/// same.
void merge_position_axes(Model& model, const std::string& name) {
  Value* given = input_named(model, name);
  if (given == nullptr || given->rank() != 3 || !given->dim(0).is_constant()) return;
  Graph& graph = *model.graph;
  given->name = std::ranges::find(model.inputs, name, &Port::name)->name = name + " by axis";
  Value* positions = add_input(model, {name, given->facts.type, std::vector<DeclaredDim>(2)});
  for (const auto& [node, input] : given->uses()) {
    if (node->is("Gather") && input == 0 && node->integer("axis") == 0 &&
        node->input(1)->rank() == 0)
      graph.replace_uses(node->output(), positions);
  }
  Builder b(graph, graph.first());
  graph.replace_uses(given, b(positions).with("Expand", b.ints({given->dim(0).value(), 1, 1})));
}

}  // namespace

void set_outputs(Model& model, const NamedValues& outputs) {
  Values values;
  model.outputs.clear();
  for (const auto& [name, value] : outputs) {
    model.outputs.push_back({name, value->facts.type});
    values.push_back(value);
  }
  model.graph->set_outputs(values);
  model.graph->erase_dead_nodes();
}

void optimize_export(Model& model, SessionConfig config, OptimizationLevel level) {
  config.level = level;
  infer(*model.graph);
  run_portable_passes(*model.graph, config);
}

Model copy_of(const Model& model) {
  return {clone(*model.graph), model.inputs, model.outputs, model.metadata};
}

Value* before(std::initializer_list<std::string_view> ops, Value* value) {
  while (value->producer() != nullptr && std::ranges::count(ops, value->producer()->op().name) > 0)
    value = value->producer()->input(0);
  return value;
}

bool holds_just(const Value* value, int64_t number) {
  return value != nullptr && value->scalar() == static_cast<double>(number);
}

bool choose_branch(Model& model, bool with_past) {
  return fix_input(model, "use_cache_branch", with_past ? 1 : 0);
}

void keep_outputs(Model& model, const Strings& names, const SessionConfig& config) {
  NamedValues outputs;
  for (const std::string& name : names) {
    require_port(model.outputs, name, "output");
    outputs.emplace_back(name, output_named(model, name));
  }
  set_outputs(model, outputs);
  optimize_export(model, config, OptimizationLevel::kBasic);
  remove_unused_inputs(model);
}

void prepend_embedding(Model& decoder, const Model& embedding) {
  Builder b(*decoder.graph, decoder.graph->first());
  Values inputs;
  for (const Port& port : embedding.inputs) {
    if (Value* shared = input_named(decoder, port.name)) {
      inputs.push_back(b(shared).cast(port.type.dtype));
    } else if (port.name.ends_with("_features") && port.shape) {
      // There are no images or sounds to put among the tokens.
      Shape none;
      for (const DeclaredDim& dim : *port.shape)
        none.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 0);
      inputs.push_back(b.constant(Tensor::zeros(port.type.dtype, none)));
    } else {
      inputs.push_back(add_input(decoder, port));
    }
  }
  const Values results = b.inline_graph(*embedding.graph, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (Value* input = input_named(decoder, embedding.outputs[i].name))
      decoder.graph->replace_uses(input, b(results[i]).cast(input->dtype()));
  }
}

std::optional<int64_t> find_short_context(const Model& model) {
  for (const Node& node : model.graph->nodes()) {
    const bool picks_tables =
        node.is("If") && !node.outputs().empty() && node.output()->name == "cos_cache";
    const bool picks_angles = node.is("Where") && node.input(0)->name == kLongContextTest;
    const Node* test =
        picks_tables || picks_angles ? node.input(0)->produced_by("Greater") : nullptr;
    const std::optional<double> bound = test != nullptr ? test->input(1)->scalar() : std::nullopt;
    if (bound && *bound >= 1 && *bound <= INT32_MAX) return static_cast<int64_t>(*bound);
  }
  return std::nullopt;
}

bool prepare_export(Model& model, const Config& config, const SessionConfig& session) {
  const Port* tokens = require_port(model.inputs, config.names.tokens, "input");
  require_port(model.outputs, config.names.logits, "output");
  bool may_take_one_token =
      config.files.decoder.find("with_past") != std::string::npos ||
      (tokens->shape && tokens->shape->size() == 2 && (*tokens->shape)[1] == DeclaredDim(1));
  may_take_one_token |= choose_branch(model, true);
  fix_input(model, "num_logits_to_keep", 0);
  attach_adapters(model, config);
  remove_windowing(*model.graph);
  merge_position_axes(model, config.names.positions);
  optimize_export(model, session, OptimizationLevel::kBasic);
  if (config.short_context > 0) feed_context_length(model, config.short_context);
  return may_take_one_token;
}

bool fills_causal_cache(const Node& node) {
  return node.is("TensorScatter") && std::ranges::any_of(node.output()->uses(), [](const Use& use) {
           return use.node->is(ops::kCausalAttention);
         });
}

std::optional<Append> find_append(const Value* past, Value* present) {
  present = before({"Cast"}, present);
  Node* node = present->producer();
  if (node == nullptr || present->rank() != 4) return std::nullopt;
  const bool appends = fills_causal_cache(*node)
                           ? before({"Cast", "Pad"}, node->input(0)) == past
                           : node->is("Concat") && node->inputs().size() == 2 &&
                                 before({"Cast"}, node->input(0)) == past;
  if (!appends) return std::nullopt;
  Append append = {node, resolve_axis(node->integer("axis"), 4), {1, 0, 0, 0}};
  const Value* rows = node->input(1);
  for (int64_t i = 1; i < 4; ++i) {
    const Dim size = rows->dim(i).is_constant() ? rows->dim(i) : present->dim(i);
    if (append.axis == 0 || (i != append.axis && !size.is_constant())) return std::nullopt;
    if (i != append.axis) append.shape[i] = size.value();
  }
  return append;
}

Value* pick_logits(Graph& graph, Value* logits, FunctionRef<Value*(Builder&, Value*)> pick) {
  Builder last(graph);
  if (const auto head = head_of(logits)) {
    Builder b(graph, head->node);
    graph.set_input(*head->node, 0, pick(b, head->node->input(0)));
  } else {
    logits = pick(last, logits);
  }
  return last(logits).cast(DType::kFloat32);
}

}  // namespace onward::generation
