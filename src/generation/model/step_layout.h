// What the graph of one step of generation takes, beside the export's own inputs.
#pragma once

#include "runtime/session.h"

namespace onward::generation {

/// Lists the positions among the step's tokens whose logits are wanted.
constexpr const char* kLogitPositionsInput = "<logit positions>";
/// Its shape is [the length of the past, 0]. It stands in for the past where a node asks for the
/// past's shape.
constexpr const char* kExtentInput = "<extent>";
/// This scalar takes the place of the sequence's length where the model compares that with its
/// short context.
constexpr const char* kContextInput = "<context>";

/// A model with adapters has this input, of shape [tokens, 1], or [1, 1] in a contiguous step. It
/// has the number of each token's adapter, counted from 1, or 0 for none.
constexpr const char* kAdaptersInput = "<adapters>";

/// A contiguous step has this input of shape [batch], which says how many slots are in use.
constexpr const char* kStartsInput = "<starts>";

// A paged step has these inputs. The first three have a number for each token, and
// ops/attention/paged_attention.h describes the last three.
constexpr const char* kTokensInput = "<tokens>";
constexpr const char* kPositionsInput = "<positions>";
constexpr const char* kSlotsInput = "<slots>";
constexpr const char* kSpansInput = "<spans>";
constexpr const char* kBlockTablesInput = "<block tables>";
/// If it has recurrent layers, this has the ops::StateSlots of each span.
constexpr const char* kStateSlotsInput = "<state slots>";
/// If it gathers its cache, these lay the spans out as a batch. The first has the token for each
/// query of each span, and the second each token's place in that. The third says which slots of
/// each block table are filled.
constexpr const char* kQueryTokensInput = "<query tokens>";
constexpr const char* kQueryPlacesInput = "<query places>";
constexpr const char* kFilledSlotsInput = "<filled slots>";
/// If it chooses tokens, these are ops::kChooseTokens' inputs for each logit position, and the
/// tokens are its second output.
constexpr const char* kDrawsInput = "<draws>";
constexpr const char* kEditsInput = "<edits>";

/// A Cache is a variable with a part for each row of the batch, or for each block of a pool.
struct Cache {
  std::string name;
  DType dtype;
  /// This is the shape of one block, or of one row that is empty.
  Shape shape;
  int64_t batch_axis = 0;
  /// A row has room to spare along this axis. It is -1 if each step replaces the cache whole.
  int64_t time_axis = -1;
};

struct StepLayout {
  /// Says whether the caches are pools of blocks. Each pool of keys is then followed by its pool of
  /// values, and a step takes tokens of any sequences. If not, a step takes rows of one length.
  bool is_paged = false;
  std::vector<Cache> caches;
  /// A paged step has these pools for the states of its recurrent layers, with a slot for each.
  std::vector<Cache> states;
  /// Holds the inputs that come from an encoder, each with the name of the output that would give
  /// it.
  std::vector<Variable> memories;
  /// Says whether the model was exported for single tokens after a past, and so may not take more
  /// at once.
  bool may_take_one_token = false;
  /// Says whether a paged step can choose tokens on its device, so that its logits may stay there.
  bool chooses_tokens = false;
  /// Says whether it pays to pad a paged step, so that it has the shapes of an earlier one.
  bool is_replayed = false;
  /// Says whether a paged step pads each span to the longest, and copies its blocks to attend.
  bool gathers_cache = false;
};

}  // namespace onward::generation
