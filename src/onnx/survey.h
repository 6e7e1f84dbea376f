// A first walk over a file, so that everything missing is reported at once.
#pragma once

#include "onnx/messages.h"

namespace onward::onnx {

/// Returns whether Onward defines the node's operator. If not, it may be one of the model's
/// functions.
bool is_built_in(const NodeMessage& node, const OpRegistry& ops);

/// Fills in the metadata's counts. Returns one line for each operator that Onward lacks.
Strings survey(ModelMessage& model, const OpRegistry& ops);

/// Returns what the user can do about those, as a sentence. The model must have been surveyed.
std::string_view remedy_for_missing_operators(const Metadata& model);

}  // namespace onward::onnx
