// A loss is a mean over a batch. Ranks and micro-batches each see some of that batch.
#pragma once

#include "training/step_graph.h"

namespace onward::training {

/// Makes the loss, which is output 0, these examples' part in that of the whole batch.
///
/// If the loss is a sum divided by a count that follows from the batch alone, such as that of the
/// labels that are not ignored, it returns a graph that counts. `Controls::loss_share` must then be
/// 1 over the whole batch's count. If not, that must be these examples' share of the rows.
std::optional<StepGraph> share_loss(StepGraph& step);

}  // namespace onward::training
