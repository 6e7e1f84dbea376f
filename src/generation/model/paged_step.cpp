#include "generation/model/paged_step.h"

#include <algorithm>

#include "generation/model/attention_probe.h"
#include "generation/model/gathered_attention.h"
#include "generation/model/port_names.h"
#include "graph/ports.h"
#include "ops/attention/attention.h"
#include "ops/attention/causal_attention.h"
#include "ops/attention/paged_attention.h"
#include "ops/attention/recurrent_state.h"
#include "ops/decomposition.h"
#include "ops/random/token_choice.h"
#include "passes/passes.h"

namespace onward::generation {
namespace {

/// Returns whether all that reads the value looks its rows up by position.
bool is_read_by_position(const Value* table, const Value* positions) {
  return std::ranges::all_of(table->uses(), [&](const Use& use) {
    if (use.node->is("Cast") || use.node->is("Squeeze"))
      return is_read_by_position(use.node->output(), positions);
    return use.node->is("Gather") && use.input == 0 &&
           before({"Cast", "Reshape", "Unsqueeze"}, use.node->input(1)) == positions;
  });
}

/// Returns whether a node's result for one token depends on the others in the batch.
bool mixes_tokens(const Node& node) {
  if (node.is("DynamicQuantizeLinear")) return true;
  if (!node.op().name.starts_with("Reduce") || node.input(0)->dim(0).is_constant()) return false;
  const Value* result = node.output();
  return result->rank() == 0 || result->dim(0).is_constant();
}

/// Throws unless all that is computed from the positions alone has a row for each token.
void require_rows_of_positions(const Model& model, int64_t tokens) {
  std::set<const Value*> from_tokens = {input_named(model, kTokensInput)};
  std::set<const Value*> from_positions = {input_named(model, kPositionsInput)};
  for (const Node& node : model.graph->nodes()) {
    const auto reads = [&](const std::set<const Value*>& values) {
      return !node.op().is(kReadsShape) && std::ranges::any_of(node.inputs(), [&](const Value* x) {
        return x != nullptr && values.contains(x);
      });
    };
    if (reads(from_tokens)) {
      from_tokens.insert(node.outputs().begin(), node.outputs().end());
    } else if (reads(from_positions)) {
      from_positions.insert(node.outputs().begin(), node.outputs().end());
      require(node.output()->rank() != 0 && !differ(node.output()->dim(0), tokens),
              "{} mixes the positions of a batch", node.describe());
    }
  }
}

/// Exports in 16 bits cast to float32 and back around their softmax, which hides the attention. The
/// CPU computes all of it in float32 anyway.
void widen_attention(Graph& graph) {
  widen_floats(graph, [](const Node& node) { return node.is("Concat"); });
  for (const Node& node : graph.nodes()) {
    if (!node.is("MatMul")) continue;
    Value* weights = before({"Cast"}, node.input(0));
    const Node* guard = weights->produced_by("Where");
    if ((guard != nullptr ? guard->input(2) : weights)->produced_by("Softmax") != nullptr &&
        weights != node.input(0) && weights->dtype() == node.input(0)->dtype())
      graph.replace_uses(node.input(0), weights);
  }
}

/// Drops the axis of length 1. A Transpose that has only moved that axis is then not needed.
Expr without_length(Expr x, int64_t axis) {
  const Node* transpose = x->produced_by("Transpose");
  if (axis == 2 && transpose != nullptr && transpose->ints("perm") == Ints{0, 2, 1, 3})
    return x.builder()(transpose->input(0)).squeeze({1});
  return x.squeeze({axis});
}

/// Returns the recurrent layer that turns a past into its present, or null if there is none.
Node* recurrence_between(const Value* past, Value* present) {
  present = before({"Cast"}, present);
  Node* node = present->producer();
  const bool is_recurrent =
      node != nullptr && (node->is(ops::kCausalConv) || node->is(ops::kLinearRecurrence));
  return is_recurrent && present == node->output(1) &&
                 before({"Cast"}, node->input(ops::kStateInput)) == past
             ? node
             : nullptr;
}

/// Each method throws if the export does not suit, with a message that says why.
class PagedStepMaker {
 public:
  PagedStepMaker(const Model& model, const Config& config, const SessionConfig& session)
      : model_(copy_of(model)), graph_(*model_.graph), config_(config), session_(session) {}

  void make() {
    require(config_.files.encoder.empty(), "it has an encoder");
    if (runs_on_host(session_)) widen_attention(graph_);
    optimize_export(model_, session_, OptimizationLevel::kExtended);
    find_caches();
    find_attentions();
    feed_single_tokens();
    outputs_ = {{config_.names.logits, nullptr}};
    replace_attentions();
    replace_recurrences();
    Value* picked = add_vector(kLogitPositionsInput);
    outputs_[0].second = pick_logits(graph_, output_named(model_, config_.names.logits),
                                     [&](Builder& b, Value* x) -> Value* {
                                       return ops::gather(ops::with_rank(b(x), 3), picked);
                                     });
    choose_tokens();
    set_outputs(model_, outputs_);
    look_up_whole_tables();
    feed_counted_positions();
    optimize_export(model_, session_, OptimizationLevel::kBasic);
    remove_unused_inputs(model_);
    check();
  }

  /// Replaces the export with the step.
  StepLayout apply(Model& model, SessionConfig& session) {
    auto update = outputs_.begin() + (chooses_tokens_ ? 1 : 0);
    for (const std::vector<Cache>* pools : {&pools_, &states_}) {
      for (const Cache& pool : *pools) session.variables.push_back({pool.name, (++update)->first});
    }
    model = std::move(model_);
    return {.is_paged = true,
            .caches = std::move(pools_),
            .states = std::move(states_),
            .chooses_tokens = chooses_tokens_,
            .is_replayed = provider().features().replays,
            .gathers_cache = gathered_.has_value()};
  }

 private:
  struct Past {
    Port port;
    Append append;
  };

  const Provider& provider() const { return preferred_provider(session_.providers); }

  Value* add_vector(const char* name) {
    return add_input(model_, {name, {DType::kInt64}, std::vector<DeclaredDim>(1)});
  }

  void find_caches() {
    const PortNames& names = config_.names;
    for (const Port& port : model_.inputs) {
      const Value* input = input_named(model_, port.name);
      const Strings known = {names.tokens,     names.mask,     names.positions,
                             "cache_position", kAdaptersInput, kContextInput};
      if (!input->is_used() || std::ranges::count(known, port.name) > 0) continue;
      Value* present = output_named(model_, present_of(port.name, names));
      require(present != nullptr, "it has the input '{}'", port.name);
      if (Node* node = recurrence_between(input, present)) {
        recurrences_.push_back(node);
        continue;
      }
      const std::optional<Append> append = find_append(input, present);
      require(append && append->axis == 2, "'{}' is not a cache of keys or values", port.name);
      pasts_.push_back({port, *append});
    }
    require(!pasts_.empty() || !recurrences_.empty(), "it has no past");
    require(!input_named(model_, names.tokens)->dim(0).is_constant(), "its batch size is fixed");
  }

  /// Returns null if the operand is not a present whose elements have only been moved.
  const Past* past_behind(Value* operand) const {
    const Node* node =
        before({"Cast", "Expand", "Reshape", "Squeeze", "Tile", "Transpose", "Unsqueeze"}, operand)
            ->producer();
    const auto found =
        std::ranges::find_if(pasts_, [&](const Past& each) { return each.append.node == node; });
    return found != pasts_.end() ? &*found : nullptr;
  }

  void find_attentions() {
    std::set<const Past*> attended;
    for (Node& node : graph_.nodes()) {
      const bool is_causal = node.is(ops::kCausalAttention);
      if (!is_causal && !node.is(ops::kScaledAttention)) continue;
      const Past* keys = past_behind(node.input(1));
      const Past* values = past_behind(node.input(2));
      require(keys != nullptr && values != nullptr && keys->append.shape == values->append.shape,
              "{} does not attend over two caches of one shape", node.describe());
      require(node.input(is_causal ? size_t{ops::kCausalBias} : ops::kAttentionKeyInput) == nullptr,
              "{} has a bias, or dropout", node.describe());
      attended.insert({keys, values});
      CachedAttention found = {&node, keys->append, values->append};
      if (const Value* y = node.output(); !is_causal && y->has_one_use()) {
        const Use use = y->uses()[0];
        if (use.node->is("Where") && use.input == 2) found.guard = use.node;
      }
      attentions_.push_back(found);
    }
    require(attended.size() == pasts_.size(), "its attention is not recognised");
  }

  /// The past and the mask get stand-ins that have the right shapes. Nothing may read them in the
  /// end.
  void feed_single_tokens() {
    Builder b(graph_, graph_.first());
    const Expr tokens = b(add_vector(kTokensInput));
    const Expr extent =
        b(add_input(model_, {kExtentInput, {DType::kUInt8}, std::vector<DeclaredDim>(2)})).dim(0);
    positions_ = b(add_vector(kPositionsInput)).reshape_to(tokens.dims());
    const auto replace = [&](const std::string& name, Expr value) {
      if (Value* input = input_named(model_, name))
        graph_.replace_uses(input, value.cast(input->dtype()));
    };
    const Value* positions = input_named(model_, config_.names.positions);
    require(positions == nullptr || positions->rank() <= 2, "its positions have several axes");
    replace(config_.names.tokens, tokens.unsqueeze({1}));
    replace(config_.names.positions, b(positions_).unsqueeze({1}));
    replace(config_.names.mask, ops::filled(b, DType::kInt64, 1, {tokens.dims(), extent + 1}));
    replace("cache_position", extent);
    for (const auto& [port, append] : pasts_) {
      replace(port.name, ops::filled(b, port.type.dtype, 0,
                                     {tokens.dims(), b.ints({append.shape[1]}), extent,
                                      b.ints({append.shape[3]})}));
    }
  }

  void replace_attentions() {
    std::vector<CachedAttention> spelled;
    std::ranges::copy_if(attentions_, std::back_inserter(spelled),
                         [](const auto& each) { return each.node->is(ops::kScaledAttention); });
    const Ints windows =
        spelled.empty() ? Ints() : probe_windows(model_, spelled, config_.context_length, session_);
    slots_ = add_vector(kSlotsInput);
    spans_ = add_input(model_, {kSpansInput, {DType::kInt64}, {{{}, 3}}});
    tables_ = add_input(model_, {kBlockTablesInput, {DType::kInt64}, std::vector<DeclaredDim>(2)});
    if (provider().features().gathers_paged_cache) gathered_.emplace(model_, spans_, tables_);
    auto window = windows.begin();
    for (const CachedAttention& each : attentions_) {
      const Node& node = *each.node;
      if (node.is(ops::kScaledAttention)) {
        replace_attention(each, 2, nullptr, {{"scale", node.real("scale")}, {"window", *window++}});
        continue;
      }
      if (Value* starts = node.input(ops::kCausalStarts); starts != positions_)
        graph_.replace_uses(starts, positions_);
      replace_attention(each, 1, node.input(ops::kCausalSinks),
                        ops::attributes_named(node, {"scale", "softcap", "window"}));
    }
  }

  /// The CPU computes in float32, and would widen whole pools along with narrow operands.
  Expr operand(Expr x) const { return runs_on_host(session_) ? x.cast(DType::kFloat32) : x; }

  /// `axis` is that of Q's length.
  void replace_attention(const CachedAttention& attention, int64_t axis, Value* sinks,
                         const Attributes& attributes) {
    Node& node = *attention.node;
    Builder b(graph_, &node);
    Values& pools = written_[{attention.keys.node, attention.values.node}];
    if (pools.empty()) pools = write_blocks(b, attention);
    const Expr q = operand(without_length(b(node.input(0)), axis));
    if (sinks != nullptr) sinks = operand(b(sinks));
    const Expr y = gathered_ ? (*gathered_)(q, pools, sinks, attributes)
                             : b.op(ops::kPagedAttention,
                                    {q, pools[0], pools[1], spans_, tables_, sinks}, attributes);
    graph_.replace_uses((attention.guard != nullptr ? *attention.guard : node).output(),
                        y.cast(node.output()->dtype()).unsqueeze({axis}));
  }

  Values write_blocks(Builder& b, const CachedAttention& attention) {
    const Past& past = *past_behind(attention.keys.node->output());
    const DType dtype =
        config_.cache_type != DType::kUndefined ? config_.cache_type : past.port.type.dtype;
    const int64_t heads = past.append.shape[1];
    const int64_t depth = past.append.shape[3];
    const auto add_pool = [&](const Shape& shape) {
      pools_.push_back({text("<pool {}>", pools_.size()), dtype, shape});
      return add_input(model_, {pools_.back().name, {dtype}, {{{}, shape[1], shape[2], shape[3]}}});
    };
    const auto rows = [&](const Append& append) {
      return operand(without_length(b(append.node->input(1)), 2));
    };
    const auto write_rows = [&](const Append& append) -> Value* {
      Expr x = rows(append);
      if (size_of(dtype) < size_of(x->dtype())) {
        const float most = ops::largest_cached(dtype);
        x = b.op("Clip", {x, x.like(-most), x.like(most)});
      }
      return b.op(ops::kWriteRows,
                  {add_pool({1, ops::kBlockSlots, heads, depth}), x.cast(dtype), slots_});
    };
    Values pools = gathered_ ? Values{write_rows(attention.keys), write_rows(attention.values)}
                             : b.node(ops::kWriteBlocks,
                                      {add_pool({1, heads, depth, ops::kBlockSlots}),
                                       add_pool({1, heads, ops::kBlockSlots, depth}),
                                       rows(attention.keys), rows(attention.values), slots_},
                                      {}, 2);
    for (Value* pool : pools) outputs_.emplace_back(text("<update {}>", outputs_.size()), pool);
    return pools;
  }

  void replace_recurrences() {
    if (recurrences_.empty()) return;
    Value* slots = add_input(model_, {kStateSlotsInput, {DType::kInt64}, {{{}, 2}}});
    for (Node* node : recurrences_) {
      Dims dims = node->input(ops::kStateInput)->shape();
      dims[0] = 1;
      const std::optional<Shape> shape = to_ints(dims);
      require(shape.has_value(), "the state of {} has no fixed size", node->describe());
      const std::string name = text("<states {}>", states_.size());
      states_.push_back({name, DType::kFloat32, shape.value()});
      std::vector<DeclaredDim> declared(shape->begin(), shape->end());
      declared[0] = {};

      Builder b(graph_, node);
      const bool convolves = node->is(ops::kCausalConv);
      Values inputs = node->inputs();
      inputs.resize(convolves ? 4 : 6);
      for (Value*& input : inputs) {
        if (input != nullptr) input = b(input).cast(DType::kFloat32);
      }
      inputs[ops::kStateInput] = add_input(model_, {name, {DType::kFloat32}, declared});
      inputs.insert(inputs.end(), {spans_, slots});
      const Values results =
          b.node(convolves ? ops::kRaggedCausalConv : ops::kRaggedLinearRecurrence, inputs,
                 node->attributes(), 2);
      graph_.replace_uses(node->output(), b(results[0]).cast(node->output()->dtype()));
      outputs_.emplace_back(text("<update {}>", outputs_.size()), results[1]);
    }
  }

  /// Where the provider has no kernel for it, the node and its inputs are left unused, and so go.
  void choose_tokens() {
    Builder b(graph_);
    const Expr logits = b(outputs_[0].second);
    const Expr tokens = b.op(ops::kChooseTokens,
                             {logits.then("Flatten", {{"axis", -1}}),
                              add_input(model_, {kDrawsInput, {DType::kFloat32}, {{{}, 5}}}),
                              add_input(model_, {kEditsInput, {DType::kFloat32}, {{{}, {}, 4}}})});
    chooses_tokens_ = provider().claims(*tokens->producer());
    if (chooses_tokens_) outputs_.emplace(outputs_.begin() + 1, "<chosen tokens>", tokens);
  }

  /// Older exports cut their tables of rotary angles to the sequence's length before they use them.
  void look_up_whole_tables() {
    for (const Node& node : graph_.nodes()) {
      const bool is_forwards = node.input(4) == nullptr || holds_just(node.input(4), 1);
      if (node.is("Slice") && node.input(0)->constant() != nullptr && is_forwards &&
          holds_just(node.input(1), 0) && node.input(2)->constant() == nullptr &&
          is_read_by_position(node.output(), input_named(model_, kPositionsInput)))
        graph_.replace_uses(node.output(), node.input(0));
    }
  }

  /// An export without position_ids counts from the length of its past, and broadcasts that over
  /// the batch.
  void feed_counted_positions() {
    infer(graph_);
    const std::optional<Dims> past = Dims{input_named(model_, kExtentInput)->dim(0)};
    for (Node& node : graph_.nodes()) {
      if (!node.is("Unsqueeze")) continue;
      const Node* range = before({"Cast"}, node.input(0))->produced_by("Range");
      const Tensor* axes = node.input(1)->constant();
      if (range == nullptr || range->input(0)->facts.elements != past ||
          range->output()->dim(0) != 1 || axes == nullptr ||
          std::ranges::count(axes->to_ints(), 0) == 0)
        continue;
      Builder b(graph_, &node);
      const Expr positions = b(input_named(model_, kPositionsInput)).cast(node.output()->dtype());
      graph_.replace_uses(node.output(), positions.unsqueeze(iota(1, node.output()->rank())));
    }
  }

  void check() const {
    require(input_named(model_, kExtentInput) == nullptr,
            "it uses the length of its past outside of attention");
    for (const Port& port : model_.inputs)
      require(present_of(port.name, config_.names).empty(), "it reads '{}' in other ways too",
              port.name);
    for (const Node& node : graph_.nodes()) {
      require(!mixes_tokens(node), "{} mixes the rows of a batch", node.describe());
      const bool is_new = node.is(ops::kPagedAttention) || node.is(ops::kWriteBlocks) ||
                          node.is(ops::kRaggedCausalConv) || node.is(ops::kRaggedLinearRecurrence);
      require(!is_new || provider().claims(node), "{} has no kernel for {}", provider().name(),
              node.describe());
    }
    // An export that was traced with one row may have that size built into a Reshape.
    constexpr int64_t kTokens = 7;
    const Model trial = copy_of(model_);
    for (const char* name : {kTokensInput, kPositionsInput}) {
      if (Value* input = input_named(trial, name)) input->facts.shape = Dims{kTokens};
    }
    infer(*trial.graph);
    require_rows_of_positions(trial, kTokens);
  }

  Model model_;
  Graph& graph_;
  const Config& config_;
  const SessionConfig& session_;
  std::vector<Past> pasts_;
  std::vector<CachedAttention> attentions_;
  std::vector<Node*> recurrences_;
  Value* positions_ = nullptr;
  Value* slots_ = nullptr;
  Value* spans_ = nullptr;
  Value* tables_ = nullptr;
  std::optional<GatheredAttention> gathered_;
  /// Maps the two appends of a layer to its pools, which later layers may read too.
  std::map<std::pair<const Node*, const Node*>, Values> written_;
  std::vector<Cache> pools_;
  std::vector<Cache> states_;
  NamedValues outputs_;
  bool chooses_tokens_ = false;
};

}  // namespace

std::optional<StepLayout> make_paged_step(Model& model, const Config& config,
                                          SessionConfig& session) {
  PagedStepMaker maker(model, config, session);
  try {
    maker.make();
  } catch (const Error& error) {
    session.logger.write(Severity::kInfo, "the decoder '{}' runs one request at a time, since {}",
                         config.files.decoder, error.what());
    return std::nullopt;
  }
  return maker.apply(model, session);
}

}  // namespace onward::generation
