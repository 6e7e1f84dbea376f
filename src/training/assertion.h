// ai.onward.Assert(condition), which refuses a run's inputs unless the condition holds. The error
// is its 'message', with its 'line' in the place of the first "{}". The trace of a PyTorch module
// checks with it that a batch takes the path that was traced.
#pragma once

#include "onnx/messages.h"

namespace onward::training {

void define_assertion(OpRegistry& ops);

/// Removes the main graph's assertions, and the nodes that only they need.
void drop_assertions(onnx::ModelMessage& model);

}  // namespace onward::training
