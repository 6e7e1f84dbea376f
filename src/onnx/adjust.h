#pragma once

#include "onnx/messages.h"

namespace onward::onnx {

/// Makes the changes that `options` ask for: initializers, sizes and substitutions.
void adjust(ModelMessage& model, const LoadOptions& options);

}  // namespace onward::onnx
