// Gradients as part of a model.
#pragma once

#include "runtime/session.h"

namespace onward::training {

/// Returns `ops`, with ai.onnx.preview.training.Gradient and ai.onward.Assert added.
std::shared_ptr<const OpRegistry> with_gradient_operator(std::shared_ptr<const OpRegistry> ops);

/// Replaces each such node by what it computes. Call it on a model that has just been imported.
void expand_gradient_nodes(Model& model);

/// Adds an output "NAME_grad" for each input or initializer in `wrt`: the gradient of the sum of
/// the value `of`. The model can then be saved as standard ONNX.
void add_gradient_outputs(Model& model, const std::string& of, const Strings& wrt,
                          const SessionConfig& config);

}  // namespace onward::training
