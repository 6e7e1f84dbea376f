#include "generation/step_graph.h"

#include <algorithm>

#include "generation/port_names.h"
#include "graph/ports.h"
#include "ops/attention/causal_attention.h"
#include "ops/decomposition.h"
#include "ops/quantized/block_quantization.h"
#include "passes/passes.h"

namespace onward::generation {
namespace {

Value* add_input(Model& model, const Port& port) {
  model.inputs.push_back(port);
  return model.graph->add_input(port.name, port.facts());
}

bool fix_input(Model& model, std::string_view name, double number) {
  Value* input = input_named(model, name);
  if (input == nullptr) return false;
  const Shape ones(std::max<int64_t>(input->rank(), 0), 1);
  model.graph->make_constant(input, Tensor::scalar(number).cast(input->dtype()).reshaped(ones));
  std::erase_if(model.inputs, [&](const Port& port) { return port.name == name; });
  return true;
}

void set_outputs(Model& model, const std::vector<std::pair<std::string, Value*>>& outputs) {
  Values values;
  model.outputs.clear();
  for (const auto& [name, value] : outputs) {
    model.outputs.push_back({name, value->facts.type});
    values.push_back(value);
  }
  model.graph->set_outputs(values);
  model.graph->erase_dead_nodes();
}

void simplify_model(Model& model, SessionConfig config) {
  config.level = OptimizationLevel::kBasic;
  infer(*model.graph);
  run_portable_passes(*model.graph, config);
}

Value* before(std::initializer_list<std::string_view> ops, Value* value) {
  while (value->producer() != nullptr && std::ranges::count(ops, value->producer()->op().name) > 0)
    value = value->producer()->input(0);
  return value;
}

bool fills_causal_cache(const Node& node) {
  return node.is("TensorScatter") && std::ranges::any_of(node.output()->uses(), [](const Use& use) {
           return use.node->is(ops::kCausalAttention);
         });
}

/// Returns the input of the product that makes the logits, if nothing after it mixes the tokens.
std::optional<Use> head_of(Value* logits) {
  for (Value* x = logits; x->producer() != nullptr && x->uses().size() == (x == logits ? 0 : 1);) {
    Node& node = *x->producer();
    if (node.is(ops::kMatMulNBits) || (node.is("MatMul") && node.input(1)->rank() == 2))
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

bool holds_just(const Value* value, int64_t number) {
  return value != nullptr && value->scalar() == static_cast<double>(number);
}

/// An export may score only the last token, which in a padded row is not the one that is wanted.
/// Returns the states of all tokens if `states` are the last one's, and otherwise `states`.
Value* of_all_tokens(Value* states) {
  const Node* node = before({"Unsqueeze", "Reshape"}, states)->producer();
  if (node == nullptr || (!node->is("Gather") && !node->is("Slice"))) return states;
  Value* all = node->input(0);
  if (all->rank() != 3 || all->dim(2) != states->dim(2) || !holds_just(node->input(1), -1))
    return states;
  if (node->is("Gather")) return resolve_axis(node->integer("axis"), 3) == 1 ? all : states;
  const bool is_forwards = node->input(4) == nullptr || holds_just(node->input(4), 1);
  const bool is_along_tokens = holds_just(node->input(3), 1) || holds_just(node->input(3), -2);
  return is_forwards && is_along_tokens ? all : states;
}

class StepMaker {
 public:
  StepMaker(Model& model, const Config& config, SessionConfig& session)
      : model_(model), graph_(*model.graph), config_(config), session_(session) {}

  StepLayout make() {
    const Port* tokens = require_port(model_.inputs, config_.names.tokens, "input");
    require_port(model_.outputs, config_.names.logits, "output");
    layout_.may_take_one_token =
        config_.files.decoder.find("with_past") != std::string::npos ||
        (tokens->shape && tokens->shape->size() == 2 && (*tokens->shape)[1] == DeclaredDim(1));
    layout_.may_take_one_token |= choose_branch(model_, true);
    fix_input(model_, "num_logits_to_keep", 0);
    simplify_model(model_, session_);
    // The host computes in float32, and would otherwise widen the whole cache in each step.
    const auto is_host = [](const auto& provider) { return provider->device() == host_device(); };
    if (std::ranges::all_of(session_.providers, is_host)) {
      widen_floats(graph_,
                   [](const Node& node) { return node.is("Concat") || fills_causal_cache(node); });
    }

    const std::vector<Port> given = model_.inputs;
    starts_ = add_input(model_, {kStartsInput, {DType::kInt64}, std::vector<DeclaredDim>(1)});
    extent_ = add_input(model_, {kExtentInput, {DType::kUInt8}, std::vector<DeclaredDim>(2)});
    outputs_ = {{config_.names.logits, wanted_logits()}};
    for (const Port& port : given) add_variable(port);
    set_outputs(model_, outputs_);
    remove_unused_inputs(model_);

    std::erase_if(layout_.memories,
                  [&](const Variable& each) { return input_named(model_, each.name) == nullptr; });
    for (const Variable& memory : layout_.memories) session_.variables.push_back({memory.name});
    describe_rows();
    return std::move(layout_);
  }

 private:
  Value* wanted_logits() {
    Value* logit_positions =
        add_input(model_, {kLogitPositionsInput, {DType::kInt64}, {{{}, {}, 1}}});
    const auto at_logit_positions = [&](Builder& b, Value* x) {
      // The export keeps one token's states, in a way that is not recognised.
      layout_.may_take_one_token |= x->rank() == 3 && x->dim(1) == 1;
      return b.op("GatherND", {ops::with_rank(b(x), 3), logit_positions}, {{"batch_dims", 1}});
    };
    Builder last(graph_);
    Value* logits = output_named(model_, config_.names.logits);
    if (const auto head = head_of(logits)) {
      Builder b(graph_, head->node);
      graph_.set_input(*head->node, 0, at_logit_positions(b, of_all_tokens(head->node->input(0))));
    } else {
      logits = at_logit_positions(last, of_all_tokens(logits));
    }
    return last(logits).cast(DType::kFloat32);
  }

  void add_variable(const Port& port) {
    const std::string present_name = present_of(port.name, config_.names);
    if (!config_.files.encoder.empty() && comes_from_encoder(port.name)) {
      layout_.memories.push_back({port.name, present_name});
      return;
    }
    if (present_name.empty()) return;
    require_port(model_.outputs, present_name, "output");
    Value* present = output_named(model_, present_name);
    if (!write_in_place(port, before({"Cast"}, present))) {
      if (!input_named(model_, port.name)->is_used()) return;
      add_cache(whole_cache(port, config_), present);
    }
  }

  void add_cache(Cache cache, Value* update) {
    outputs_.emplace_back(cache.name + " updated", update);
    session_.variables.push_back({cache.name, outputs_.back().first});
    layout_.caches.push_back(std::move(cache));
  }

  /// Rewrites a present that is the past with new rows at its end, so that it is written in place.
  /// Returns false for any other.
  bool write_in_place(const Port& port, Value* present) {
    Node* node = present->producer();
    Value* past = input_named(model_, port.name);
    if (node == nullptr || present->rank() != 4) return false;
    const bool is_causal = fills_causal_cache(*node);
    const bool appends = is_causal ? before({"Cast", "Pad"}, node->input(0)) == past
                                   : node->is("Concat") && node->inputs().size() == 2 &&
                                         before({"Cast"}, node->input(0)) == past;
    if (!appends) return false;
    const int64_t axis = resolve_axis(node->integer("axis"), 4);
    Value* rows = node->input(1);
    Shape shape = {1, 0, 0, 0};
    std::vector<DeclaredDim> declared(4);
    for (int64_t i = 1; i < 4; ++i) {
      const Dim size = rows->dim(i).is_constant() ? rows->dim(i) : present->dim(i);
      if (axis == 0 || (i != axis && !size.is_constant())) return false;
      if (i != axis) declared[i] = shape[i] = size.value();
    }

    const std::string name = "<" + port.name + ">";
    Value* cache = add_input(model_, {name, present->facts.type, declared});
    Builder first(graph_, graph_.first());
    const auto up_to = [&](Expr x, Value* end) {
      return ops::slice_between(x, axis, x.builder().ints({0}), end);
    };
    const Expr extent = first(extent_).dim(0);
    graph_.replace_uses(past, up_to(first(cache), extent).cast(past->dtype()));
    Value* update = present;
    if (is_causal) {
      graph_.set_input(*node, 0, cache);
      if (node->input(2) != starts_) graph_.replace_uses(node->input(2), starts_);
      ++causal_caches_;
    } else {
      Builder b(graph_, node);
      update = b.op("TensorScatter", {cache, rows, starts_}, {{"axis", axis}});
      graph_.replace_uses(present, up_to(b(update), b(rows).dim(axis) + extent));
    }
    add_cache({name, cache->dtype(), shape, 0, axis}, update);
    return true;
  }

  void describe_rows() {
    const Value* mask = input_named(model_, config_.names.mask);
    const bool reads_mask =
        mask != nullptr && std::ranges::any_of(mask->uses(), [](const Use& use) {
          return !use.node->op().is(kReadsShape);
        });
    const bool is_all_causal = causal_caches_ > 0 && causal_caches_ == layout_.caches.size();
    layout_.is_ragged =
        is_all_causal && !reads_mask && input_named(model_, kExtentInput) == nullptr;
    layout_.takes_unequal_rows =
        layout_.is_ragged ||
        (reads_mask && (is_all_causal || input_named(model_, config_.names.positions) != nullptr));
  }

  Model& model_;
  Graph& graph_;
  const Config& config_;
  SessionConfig& session_;
  Value* starts_ = nullptr;
  Value* extent_ = nullptr;
  std::vector<std::pair<std::string, Value*>> outputs_;
  size_t causal_caches_ = 0;
  StepLayout layout_;
};

}  // namespace

bool choose_branch(Model& model, bool with_past) {
  return fix_input(model, "use_cache_branch", with_past ? 1 : 0);
}

void keep_outputs(Model& model, const Strings& names, const SessionConfig& config) {
  std::vector<std::pair<std::string, Value*>> outputs;
  for (const std::string& name : names) {
    require_port(model.outputs, name, "output");
    outputs.emplace_back(name, output_named(model, name));
  }
  set_outputs(model, outputs);
  simplify_model(model, config);
  remove_unused_inputs(model);
}

StepLayout make_step(Model& model, const Config& config, SessionConfig& session) {
  return StepMaker(model, config, session).make();
}

}  // namespace onward::generation
