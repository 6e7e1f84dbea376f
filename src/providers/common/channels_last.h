// Keeping images channels-last from node to node. A provider puts Transposes around each operator
// that wants that layout, and these rules move them down the graph until they meet and cancel.
#pragma once

#include "passes/rewrite.h"

namespace onward {

/// Returns the channels-last value that this one is a Transpose of, if it is.
Value* channels_last_source(const Value* value);

/// Returns the node's inputs, with the first few transposed to channels last.
Values inputs_with_channels_last(Builder& b, const Node& node, size_t images);

Rules channels_last_rules();

}  // namespace onward
