#include "generation/model/contiguous_step.h"

#include <algorithm>

#include "generation/model/export_edits.h"
#include "generation/model/port_names.h"
#include "graph/ports.h"
#include "ops/decomposition.h"
#include "passes/passes.h"

namespace onward::generation {
namespace {

/// An export may score only the last token, but the logits after earlier ones may be wanted.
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

class ContiguousStepMaker {
 public:
  ContiguousStepMaker(Model& model, const Config& config, SessionConfig& session)
      : model_(model), graph_(*model.graph), config_(config), session_(session) {}

  StepLayout make() {
    // The host computes in float32, and would otherwise widen the whole cache in each step.
    if (runs_on_host(session_)) {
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
    return std::move(layout_);
  }

 private:
  Value* wanted_logits() {
    Value* positions = add_input(model_, {kLogitPositionsInput, {DType::kInt64}, {{{}, {}, 1}}});
    return pick_logits(
        graph_, output_named(model_, config_.names.logits),
        [&](Builder& b, Value* states) -> Value* {
          Value* x = of_all_tokens(states);
          // The export keeps one token's states, in a way that is not recognised.
          layout_.may_take_one_token |= x->rank() == 3 && x->dim(1) == 1;
          return b.op("GatherND", {ops::with_rank(b(x), 3), positions}, {{"batch_dims", 1}});
        });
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
    const Value* past = input_named(model_, port.name);
    if (const auto append = find_append(past, present)) return write_in_place(port, *append);
    if (past->is_used()) add_cache(whole_cache(port, config_), present);
  }

  void add_cache(Cache cache, Value* update) {
    outputs_.emplace_back(cache.name + " updated", update);
    session_.variables.push_back({cache.name, outputs_.back().first});
    layout_.caches.push_back(std::move(cache));
  }

  void write_in_place(const Port& port, const Append& append) {
    Node* node = append.node;
    const int64_t axis = append.axis;
    Value* past = input_named(model_, port.name);
    Value* present = node->output();
    Value* rows = node->input(1);
    std::vector<DeclaredDim> declared(append.shape.begin(), append.shape.end());
    declared[0] = declared[axis] = {};

    const std::string name = "<" + port.name + ">";
    Value* cache = add_input(model_, {name, present->facts.type, declared});
    Builder first(graph_, graph_.first());
    const auto up_to = [&](Expr x, Value* end) {
      return ops::slice_between(x, axis, x.builder().ints({0}), end);
    };
    const Expr extent = first(extent_).dim(0);
    graph_.replace_uses(past, up_to(first(cache), extent).cast(past->dtype()));
    Value* update = present;
    if (fills_causal_cache(*node)) {
      graph_.set_input(*node, 0, cache);
      if (node->input(2) != starts_) graph_.replace_uses(node->input(2), starts_);
    } else {
      Builder b(graph_, node);
      update = b.op("TensorScatter", {cache, rows, starts_}, {{"axis", axis}});
      graph_.replace_uses(present, up_to(b(update), b(rows).dim(axis) + extent));
    }
    add_cache({name, cache->dtype(), append.shape, 0, axis}, update);
  }

  Model& model_;
  Graph& graph_;
  const Config& config_;
  SessionConfig& session_;
  Value* starts_ = nullptr;
  Value* extent_ = nullptr;
  NamedValues outputs_;
  StepLayout layout_;
};

}  // namespace

StepLayout make_contiguous_step(Model& model, const Config& config, SessionConfig& session) {
  return ContiguousStepMaker(model, config, session).make();
}

}  // namespace onward::generation
