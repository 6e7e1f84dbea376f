// The session options that a model may carry in its `ort_config` metadata.
#pragma once

#include "frontend/warnings.h"
#include "onnx/onnx.h"

namespace onward::frontend {

/// Returns the options by their names in onnxruntime, such as "intra_op_num_threads". An unknown
/// one is left out with a warning. Throws if the metadata is malformed.
std::map<std::string, int64_t> read_stored_options(const onnx::Source& source, Warn warn);

}  // namespace onward::frontend
