// A model's inputs and outputs, for those who edit its graph.
#pragma once

#include "graph/model.h"

namespace onward {

/// Returns null if there is none.
Value* input_named(const Model& model, std::string_view name);
Value* output_named(const Model& model, std::string_view name);

void remove_unused_inputs(Model& model);

}  // namespace onward
