// A language model as training sees it: from whole sequences to their logits, with no cache.
#pragma once

#include "runtime/session.h"

namespace onward::training {

/// Makes a decoder's past empty, and its mask and positions those of sequences without padding.
/// That suits padding on the right too, which no earlier token sees. The presents are no longer
/// outputs.
void take_whole_sequences(Model& model);

/// Adds what a batch may also hold to the ports of such a model and its loss.
std::vector<Port> sequence_inputs(std::vector<Port> inputs);

/// Gives each token the label that follows it, or `ignored` where that is padding or there is none.
/// Without labels, the tokens are their own.
std::vector<Feed> with_next_tokens(std::vector<Feed> batch, int64_t ignored);

}  // namespace onward::training
