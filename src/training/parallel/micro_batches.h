// A batch in parts, and their results put together again.
#pragma once

#include "runtime/session.h"

namespace onward::training {

struct MicroBatch {
  std::vector<Feed> feeds;
  int64_t rows;
};

/// Splits a batch into at most `count` parts, as equal as can be, and none if the batch has no
/// rows. Rows are along the first axis of the first input. An input with another number of them
/// goes whole to each part.
std::vector<MicroBatch> split_batch(std::span<const Feed> batch, const std::vector<Port>& ports,
                                    int64_t count);

/// Combines each part's value of an output. Those with rows are concatenated, and scalars are
/// averaged.
Datum join_parts(const std::vector<Datum>& values, const std::vector<MicroBatch>& parts);

/// Hashes the names, shapes and contents.
uint64_t hash_of(std::span<const Feed> batch);

}  // namespace onward::training
