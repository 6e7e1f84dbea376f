// From an exported decoder to a step for the rows of one request, each with a contiguous cache.
#pragma once

#include "generation/model/config.h"
#include "generation/model/step_layout.h"

namespace onward::generation {

/// Takes a model from `prepare_export`. Makes the caches variables that are written in place, and
/// computes the picked logits alone, in float32. Those are then the only output, of shape
/// [batch, count, vocabulary], where kLogitPositionsInput has the shape [batch, count, 1]. Adds the
/// variables to `session`.
StepLayout make_contiguous_step(Model& model, const Config& config, SessionConfig& session);

}  // namespace onward::generation
