// A loss is that of a whole batch, but ranks and micro-batches each see only some of its rows.
#pragma once

#include "training/step_graph.h"

namespace onward::training {

/// Makes the loss, which is output 0, these rows' part in that of the whole batch, so that the
/// parts add up to it. Throws, naming a node, if the loss is not made of sums and means of rows.
///
/// The loss may use counts that follow from the batch alone, such as that of the labels that are
/// not ignored. The graph that is returned, if any, gives those for some rows. Their sums over all
/// rows must be fed as `Controls::totals`.
std::optional<StepGraph> share_loss(StepGraph& step);

}  // namespace onward::training
