// A model's inputs and outputs, for those who edit its graph.
#pragma once

#include "graph/model.h"

namespace onward {

/// Returns null if there is none.
Value* input_named(const Model& model, std::string_view name);
Value* output_named(const Model& model, std::string_view name);

Value* add_input(Model& model, const Port& port);
/// Makes an input a constant with one element, if there is such an input. Returns whether there is.
bool fix_input(Model& model, std::string_view name, double number);
void remove_unused_inputs(Model& model);

}  // namespace onward
