// From an exported decoder to a step for the tokens of many sequences, over a paged cache.
#pragma once

#include "generation/model/config.h"
#include "generation/model/step_layout.h"

namespace onward::generation {

/// Takes a model from `prepare_export`, and gives it each token as a batch entry of length 1. The
/// export then keeps the tokens apart by itself, and only its attention and its recurrent layers
/// have to be replaced. The one output is the picked logits, in float32, of shape [count, 1,
/// vocabulary]. Adds the pools to the variables of `session`.
///
/// If the export does anything else with its past, this logs the reason, changes nothing and
/// returns nothing.
std::optional<StepLayout> make_paged_step(Model& model, const Config& config,
                                          SessionConfig& session);

}  // namespace onward::generation
