#pragma once

#include "onnx/messages.h"

namespace onward::onnx {

/// Builds the IR: resolves names, inlines functions, upgrades old nodes and makes captures
/// explicit.
Model import_model(const ModelMessage& message, std::shared_ptr<const OpRegistry> ops,
                   bool keeps_macros = false);

/// Returns the inputs that a caller can feed. Before IR version 4 every initializer had to be
/// listed as an input too, and those are constants.
std::vector<Port> model_inputs(const ModelMessage& message);

}  // namespace onward::onnx
