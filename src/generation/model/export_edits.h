// Reading and editing an exported decoder, as both forms of a step do.
#pragma once

#include "generation/model/config.h"
#include "graph/builder.h"
#include "graph/ports.h"
#include "runtime/session.h"

namespace onward::generation {

using NamedValues = std::vector<std::pair<std::string, Value*>>;

void set_outputs(Model& model, const NamedValues& outputs);
/// Infers all facts again, and runs the portable passes of that level.
void optimize_export(Model& model, SessionConfig config, OptimizationLevel level);
/// Returns a copy that shares the weights.
Model copy_of(const Model& model);

/// Follows first inputs back through nodes of these operators.
Value* before(std::initializer_list<std::string_view> ops, Value* value);
bool holds_just(const Value* value, int64_t number);

/// Picks one branch, if the export has merged the decoders with and without a past. Returns whether
/// it has.
bool choose_branch(Model& model, bool with_past);

/// Keeps these outputs alone, and the inputs that they need.
void keep_outputs(Model& model, const Strings& names, const SessionConfig& config);

/// Has a decoder that takes embeddings take the tokens from which `embedding` makes those.
void prepend_embedding(Model& decoder, const Model& embedding);

/// Returns the length beyond which the model switches its rotary angles, if it does and its graph
/// is from a family or from onnxruntime-genai's builder. genai_config.json does not say.
std::optional<int64_t> find_short_context(const Model& model);

/// Fixes the inputs that choose a form of the decoder, attaches any adapters, simplifies it, and
/// gives it a kContextInput if it needs one. Returns whether it may take only one token at a time.
bool prepare_export(Model& model, const Config& config, const SessionConfig& session);

/// Returns whether the node is the write to the cache that GroupQueryAttention expands into.
bool fills_causal_cache(const Node& node);

/// An Append is a node whose result is a past with new rows at its end. They are its input 1.
struct Append {
  Node* node;
  int64_t axis;
  /// This is the shape of an empty past, with a batch of 1.
  Shape shape;
};

/// Returns nothing if the present is made from the past in any other way.
std::optional<Append> find_append(const Value* past, Value* present);

/// Returns the logits in float32, for just the tokens that `pick` keeps. It is applied before the
/// last matrix product, if nothing after that mixes the tokens.
Value* pick_logits(Graph& graph, Value* logits, FunctionRef<Value*(Builder&, Value*)> pick);

}  // namespace onward::generation
