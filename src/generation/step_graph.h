// From an exported decoder to the graph of one step of generation.
#pragma once

#include "generation/config.h"
#include "runtime/session.h"

namespace onward::generation {

// These are the inputs that a step may have, beside the export's own.

/// Its shape is [batch], and it says how many slots of each row's cache are in use.
constexpr const char* kStartsInput = "<starts>";
/// Its shape is [the largest of the starts, 0]. It stands in for the past where a node asks for the
/// past's shape.
constexpr const char* kExtentInput = "<extent>";
/// Its shape is [batch, count, 1], and it lists the positions among the step's tokens whose logits
/// are wanted.
constexpr const char* kLogitPositionsInput = "<logit positions>";

/// A Cache is a variable with a part for each row of the batch.
struct Cache {
  std::string name;
  DType dtype;
  /// This is the shape of an empty cache, with a batch of 1.
  Shape shape;
  int64_t batch_axis = 0;
  /// The cache has room to spare along this axis. It is -1 if each step replaces the cache whole.
  int64_t time_axis = -1;
};

struct StepLayout {
  std::vector<Cache> caches;
  /// Holds the inputs that come from an encoder, each with the name of the output that would give
  /// it.
  std::vector<Variable> memories;
  /// Says whether each row's tokens follow each other in its cache. If not, all rows advance
  /// together, and the mask marks the padding.
  bool is_ragged = false;
  /// Says whether the rows of a batch may have different lengths.
  bool takes_unequal_rows = false;
  /// Says whether the model was exported for single tokens after a past, and so may not take more
  /// at once.
  bool may_take_one_token = false;
};

/// Picks one branch, if the export has merged the decoders with and without a past. Returns whether
/// it has.
bool choose_branch(Model& model, bool with_past);

/// Keeps these outputs alone, and the inputs that they need.
void keep_outputs(Model& model, const Strings& names, const SessionConfig& config);

/// Makes the caches variables that are written in place, and computes the picked logits alone, in
/// float32. Those are then the only output. Adds the variables to `session`.
StepLayout make_step(Model& model, const Config& config, SessionConfig& session);

}  // namespace onward::generation
