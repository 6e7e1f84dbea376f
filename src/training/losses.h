#pragma once

#include "graph/builder.h"
#include "graph/model.h"
#include "training/settings.h"

namespace onward::training {

/// This is the input that the built-in losses read.
constexpr std::string_view kLabels = "labels";

/// Adds the loss, a scalar, and the inputs that it needs. `output` names the one that it reads, and
/// `own` is the user's graph, if the loss is one.
Expr add_loss(Builder& b, Model& model, const LossSettings& loss, std::string_view output,
              const Model* own);

}  // namespace onward::training
