#pragma once

#include "onnx/messages.h"

namespace onward::onnx {

/// Throws if inlining the model's functions would never end, or make too much. It inlines nothing,
/// so it takes time in step with the file's size. All the model's operators are known.
void check_expansion(const ModelMessage& model, const OpRegistry& ops);

}  // namespace onward::onnx
